"""The whole job on a synthetic corpus, as `mmvnmt demo` runs it."""
