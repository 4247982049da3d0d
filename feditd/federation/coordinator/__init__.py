"""The coordinator and relays."""
