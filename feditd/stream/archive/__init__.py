"""The event archive: every counted event, sealed with its person's key."""
