"""The flows role."""
