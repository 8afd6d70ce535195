"""Running the gateway in uvicorn."""

import gc
import signal
import socket
from contextlib import closing
from typing import TYPE_CHECKING

import uvicorn

from app.api import create_api
from app.gateway import Gateway
from app.logs import LogWriter
from app.service import Service
from app.settings import Settings
from workers.cluster import EmbeddedCluster

if TYPE_CHECKING:
    from app.protocols.cds_clients import CdsClients


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.begin_stopping()  # or requests that wait for a job would hold the shutdown up
        await super().shutdown(sockets)


def run_gateway(
    settings: Settings, admin_key: str, cluster: EmbeddedCluster, listener: socket.socket, clients: "CdsClients | None"
) -> None:
    # uvicorn raises the signal again once it has shut down, and SIGTERM's default would skip the clean-up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(LogWriter()) as log:
        service = Service(settings, admin_key, cluster)
        config = uvicorn.Config(
            Gateway(service, create_api(service), log.write, clients),
            loop="uvloop",
            http="httptools",
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        gc.freeze()  # the libraries' objects live for good, and a full collection over them is a long pause
        _Server(config, service).run([listener])
