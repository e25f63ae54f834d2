"""What a tracklet remembers, and how that becomes its next queries."""
