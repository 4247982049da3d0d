"""Rules on single events: which events match, and what a day keeps of that. `alerts.findings` decides on findings."""
