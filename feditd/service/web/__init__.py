"""The HTTP API, the console and who may use them."""
