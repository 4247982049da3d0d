"""From log lines to people's days and baselines."""
