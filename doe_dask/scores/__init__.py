"""Getting scores out of a run: into files of their own, or into the user's table."""
