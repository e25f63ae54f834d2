"""Weights: ours, those of published detectors, and downloads."""
