"""States and dyads in, feature matrices out."""
