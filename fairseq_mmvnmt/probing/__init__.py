"""`mmvnmt probe`: whether a model uses the image."""
