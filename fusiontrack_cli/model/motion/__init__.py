"""Where a tracklet will be in the next frame."""
