"""Running tasks on a Dask cluster. The store, the queue and the merges stay with the driver."""
