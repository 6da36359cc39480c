"""The Transformer of Vaswani et al. (2017), on packed rows."""
