"""Breaks a running site on purpose, and checks that it ends with the scores and findings of an undisturbed scan."""
