"""Input files in, a validated study out."""
