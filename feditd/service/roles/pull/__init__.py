"""Logs that the service fetches: from vendors' APIs, and from S3."""
