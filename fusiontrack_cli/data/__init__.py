"""Datasets, label readers and result writers."""
