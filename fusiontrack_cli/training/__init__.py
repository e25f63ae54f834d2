"""Clips, losses, recipes and the training loop."""
