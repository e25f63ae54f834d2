"""Fine-tuning a model on a user's own labels, within a budget of time."""
