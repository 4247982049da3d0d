"""The running service: its roles, and what wires them together."""
