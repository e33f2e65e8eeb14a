"""What every layer may use. Nothing here knows of states, disputes or runs."""
