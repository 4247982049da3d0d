"""Combining the sites' updates."""
