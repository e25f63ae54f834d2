"""From frames to tracks: the public Tracker, its pipeline, and the frame step."""
