"""The web console: pages rendered on the server, whose forms call the API."""
