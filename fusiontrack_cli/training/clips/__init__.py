"""Training clips, each made from a seed: from video, from stills, and from boxes alone."""
