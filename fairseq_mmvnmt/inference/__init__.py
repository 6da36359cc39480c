"""Load a model once; translate, score and embed with it."""
