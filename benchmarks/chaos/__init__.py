"""Breaks a running site on purpose, and checks that it ends with exact counts and the scores of a scan."""
