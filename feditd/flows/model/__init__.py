"""The network that scores flows, and its training."""
