"""Fast operations on columns of numbers and text."""
