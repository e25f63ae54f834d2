"""FusionTrack: follow every person in a video."""
