"""Keys, certificates and homomorphic encryption."""
