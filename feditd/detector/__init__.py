"""From days to scores: encodings, the transformer, training and explanations."""
