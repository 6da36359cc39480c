"""Training pairs whose source says less than the target, so that the image has to decide."""
