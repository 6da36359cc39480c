"""`mmvnmt run`: an experiment file, its stages, which of them are stale, and its tables."""
