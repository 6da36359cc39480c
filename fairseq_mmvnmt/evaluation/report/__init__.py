"""`mmvnmt evaluate --report`: the paper's analyses as one page that needs no other file."""
