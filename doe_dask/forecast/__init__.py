"""Capability forecasts: Williamson (1996), and the pooled method that grows out of it."""
