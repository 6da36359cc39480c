"""The built-in features that ask a model, one kind a file. They load it only when asked."""
