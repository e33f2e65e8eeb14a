"""Running tasks, and the clusters to run them on. No other package imports Dask."""
