"""Which object is which track: by position, by motion and by appearance."""
