"""From bytes to events: the same code for files, HTTP bodies and Kafka records."""
