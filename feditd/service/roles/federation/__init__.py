"""The federation role."""
