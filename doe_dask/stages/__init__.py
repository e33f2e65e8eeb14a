"""Which tasks each command needs, and the tables made from their results."""
