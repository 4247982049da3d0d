"""Training and personalising models."""
