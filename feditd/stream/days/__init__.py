"""From events to each person's days."""
