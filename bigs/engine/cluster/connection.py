"""Reaching a cluster, or starting one, and making sure that it runs this version of bigs."""

import importlib
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import dask
from distributed import Client, LocalCluster

from bigs._version import __version__
from bigs.engine.failures import ClusterError

CONNECT_SECONDS = 10
IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
KEEP_FREED_MEMORY = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
"""By default Dask has malloc return all that is freed, and every block's scratch arrays are faulted in anew."""


@contextmanager
def connect(address: str, local_workers: int) -> Iterator[Client]:
    with ExitStack() as stack:
        is_local = address == "local"
        if is_local:
            stack.enter_context(dask.config.set(KEEP_FREED_MEMORY))
            cluster = LocalCluster(
                n_workers=local_workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",  # Dask serves its health checks even with no dashboard.
                scheduler_kwargs={"dashboard": False},
                preload=[IGNORE_CTRL_C],  # The terminal sends it to them too, but the driver closes them.
                silence_logs=logging.CRITICAL + 1,  # It calls a client that leaves in mid-upload critical.
            )
            address = stack.enter_context(cluster).scheduler_address
        try:
            client = Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False, direct_to_workers=is_local
            )
        except (OSError, ValueError, TypeError) as error:
            raise ClusterError(
                f"Cannot reach a Dask scheduler at {address} ({error}). Give --dask the address that "
                '"dask scheduler" prints, such as tcp://host:8786, or use --dask local.'
            ) from error
        stack.callback(client.close)
        yield client


def probe() -> Callable[[], tuple[str | None, str | None]]:
    """A function that gives a process's version of bigs and its platform."""

    # Nested, so that it is sent as code and can run where bigs is missing.
    def version_and_platform() -> tuple[str | None, str | None]:
        version = None
        try:
            version = importlib.import_module("bigs._version").__version__
            from bigs.engine.machine import describe_platform
        except ImportError:
            return version, None
        return version, describe_platform()

    return version_and_platform


def check_version(who: str, version: str | None) -> None:
    if version != __version__:
        has = "does not have bigs" if version is None else f"has bigs {version}"
        raise ClusterError(
            f"{who} {has}, and this is bigs {__version__}. "
            "Install the same version on every machine of the cluster, and restart it."
        )
