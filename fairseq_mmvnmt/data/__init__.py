"""Preparing a data folder, and reading it with each image beside its sentence."""
