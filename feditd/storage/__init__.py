"""The database, in SQLite or PostgreSQL, and the keys that seal what it holds."""
