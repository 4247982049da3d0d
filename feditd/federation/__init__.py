"""Federated learning: sites share model updates trained on their labels, and none of their logs."""
