"""Measuring a model, and the gate that every new one must pass."""
