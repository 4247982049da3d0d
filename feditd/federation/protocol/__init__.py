"""The messages and documents that sites and the coordinator exchange."""
