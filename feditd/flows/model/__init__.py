"""Hostile network flows: reading them, the network that scores them, and its training."""
