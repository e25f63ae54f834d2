"""One tracking run: its folder, writers, rendering, progress and resuming."""
