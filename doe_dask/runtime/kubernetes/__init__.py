"""A job as a batch Job beside a cluster of the Dask operator, created and followed with kubectl."""
