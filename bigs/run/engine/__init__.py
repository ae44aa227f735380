"""Running a `Program`: by workers on a store, on a Dask cluster, or in memory."""
