"""The task graphs, and the clusters to run them on. No other part imports Dask."""
