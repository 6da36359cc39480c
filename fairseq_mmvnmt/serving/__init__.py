"""`mmvnmt serve`: a page on which to try a model."""
