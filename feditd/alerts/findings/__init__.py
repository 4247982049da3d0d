"""From scores and rules to findings."""
