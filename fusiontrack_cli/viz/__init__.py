"""Pictures of what the tracker sees, and of where it went wrong."""
