"""The job file: its schema, and how one is found and read."""
