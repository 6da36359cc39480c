"""Metrics, significance, and the probe of whether a model uses its image."""
