"""Hostile network flows: reading them, their model, and their findings."""
