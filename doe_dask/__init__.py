"""Dispute Outcome Expectations scores, computed with Dask."""
