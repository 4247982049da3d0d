"""Where days are stored: hot state in Redis or SQLite, and the archive in the database."""
