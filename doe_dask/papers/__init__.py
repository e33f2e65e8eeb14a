"""What only reproduces the papers. The default scores use none of it."""
