"""The way of events into a shard's hot state and its archive."""
