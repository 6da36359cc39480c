"""Line files, subwords and n-best lists. Nothing here imports torch."""
