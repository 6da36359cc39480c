"""Load a checkpoint once; translate, score and embed with it."""
