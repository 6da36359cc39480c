"""The actions of `mmvnmt rescore`, one a file."""
