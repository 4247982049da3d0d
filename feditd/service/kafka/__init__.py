"""Kafka's topics and clients."""
