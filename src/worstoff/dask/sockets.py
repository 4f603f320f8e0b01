"""The connections over which LightGBM sends its histograms from worker to worker."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import psutil

from worstoff.peers import Peers

PATIENCE_MINUTES = 20
"""The longest that LightGBM waits for another worker within one tree."""


@contextmanager
def linked(peers: Peers, host: str) -> Iterator[list[int]]:
    """Connect this thread's boosters to the peers', and yield the connections' file numbers."""
    import lightgbm

    address = socket.gethostbyname(host)
    with socket.socket() as reserved:
        reserved.bind(("", 0))  # LightGBM needs the port to be free on every interface.
        machines = peers.gather((address, reserved.getsockname()[1]))
    peers.gather(None)  # Every port is now free again.
    # The network belongs to the thread, and any booster can open it for the others.
    quiet = {"verbosity": -1, "feature_pre_filter": False}
    opener = lightgbm.Booster(quiet, lightgbm.Dataset(np.ones((2, 1)), np.ones(2), params=quiet))
    listed = ",".join(f"{address}:{port}" for address, port in machines)
    own = machines[peers.rank]
    opener.set_network(listed, own[1], PATIENCE_MINUTES, peers.size)
    try:
        links = psutil.Process().net_connections("tcp4")
        yield [each.fd for each in links if each.laddr == own or each.raddr in machines]
    finally:
        opener.free_network()


def cut(links: list[int]) -> None:
    """Make LightGBM's reads fail. From a worker that has died, it would read nothing for ever."""
    with open(os.devnull) as nothing:  # noqa: PTH123
        for link in links:
            with suppress(OSError), socket.socket(fileno=os.dup(link)) as connection:
                os.dup2(nothing.fileno(), link)
                connection.shutdown(socket.SHUT_RDWR)
