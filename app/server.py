"""`microtome serve`: one gateway, with its own cluster, catalog and store."""

import os
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from threading import Thread
from typing import TYPE_CHECKING

import filelock

from app.settings import Settings
from workers.cluster import SINGLE_THREADED, EmbeddedCluster

if TYPE_CHECKING:
    from app.protocols.cds_clients import CdsClients


class CannotStart(Exception):
    pass


def serve(settings: Settings, beside: Callable[[str, str], None] | None = None) -> None:
    """`beside` is run in a thread, with the server's URL and its admin key."""
    # Predictions are small and many, and BLAS threads that spin between them only take the cores away.
    os.environ.update(SINGLE_THREADED)
    os.umask(0o077)
    with ExitStack() as stack:
        try:
            settings.data_dir.mkdir(parents=True, exist_ok=True)
            settings.data_dir.chmod(0o700)
            stack.enter_context(filelock.FileLock(settings.data_dir / "lock", timeout=2))
        except filelock.Timeout:
            raise CannotStart(f"Another Microtome is using {settings.data_dir}. Stop it, or set --data-dir.") from None
        except OSError as error:
            raise CannotStart(f"Cannot use {settings.data_dir}: {error.strerror}. Set --data-dir.") from None
        listener = stack.enter_context(_listen(settings))
        cluster = EmbeddedCluster(settings.cluster_workers, settings.data_dir / "cluster")
        cluster.start()  # first, so that it comes up while the gateway imports its libraries
        stack.callback(cluster.stop)

        from app.auth import admin_key
        from app.http_server import run_gateway
        from models.explanation.keywords import Vocabulary

        try:
            Vocabulary.read(settings.vocabulary)
        except ValueError as error:
            raise CannotStart(f"MICROTOME_VOCABULARY cannot be read: {error}") from None
        clients = _cds_clients(settings)
        key, is_new = admin_key(settings)
        host = f"[{settings.host}]" if listener.family == socket.AF_INET6 else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        print(f"Microtome is at {url}, and its API page at {url}/docs")
        if is_new:
            print(f"Its admin key, saved in {settings.key_file}: {key}")
        sys.stdout.flush()
        if beside:
            Thread(target=beside, args=(url, key), daemon=True).start()
        with suppress(KeyboardInterrupt):
            run_gateway(settings, key, cluster, listener, clients)


def _cds_clients(settings: Settings) -> "CdsClients | None":
    if settings.cds_clients is None:
        return None
    from app.protocols.cds_clients import CdsClients

    if settings.public_url is None:  # a request's Host header would let a token for another service in
        raise CannotStart("MICROTOME_CDS_CLIENTS needs MICROTOME_PUBLIC_URL, which a JWT's `aud` is checked against.")
    try:
        return CdsClients(settings.cds_clients, settings.public_url)
    except ValueError as error:
        raise CannotStart(f"MICROTOME_CDS_CLIENTS cannot be read: {error}") from None


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise CannotStart(f"Cannot listen on {settings.host}:{settings.port}: {cause}. Set --host or --port.") from None
