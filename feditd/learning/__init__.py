"""The feedback loop: the registry of models, the trainer that fills it, and drift."""
