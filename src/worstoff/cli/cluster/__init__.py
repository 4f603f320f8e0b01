"""The commands on a Dask cluster. Only `--scheduler` and `--workers` load this."""
