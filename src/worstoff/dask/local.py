"""A cluster of processes on this machine."""

import logging
from typing import Any

from distributed import LocalCluster

LOOPBACK = "127.0.0.1"


def local_cluster(workers: int, **options: Any) -> LocalCluster:
    """Dask listens only on loopback. Left alone, its status pages would be open to the network."""
    return LocalCluster(
        n_workers=workers,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        worker_dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
        **options,
    )
