"""The backbone of the paper: a bidirectional GRU, and dl4mt's conditional GRU."""
