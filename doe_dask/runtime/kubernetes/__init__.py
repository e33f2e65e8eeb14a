"""A job as a DaskJob of the dask-kubernetes operator, created and followed with kubectl."""
