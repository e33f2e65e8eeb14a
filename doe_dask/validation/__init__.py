"""How good the scores are: nested schemes, metrics and importance."""
