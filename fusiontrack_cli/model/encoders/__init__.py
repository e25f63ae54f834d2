"""From a picture to a feature pyramid."""
