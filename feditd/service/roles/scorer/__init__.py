"""The scorer role: the inference worker and what it takes next."""
