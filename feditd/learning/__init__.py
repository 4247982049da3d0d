"""The feedback loop: the registry of models, the trainer that makes candidates, and drift."""
