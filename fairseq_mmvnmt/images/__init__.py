"""Image features: the store, and the files that feed it."""
