"""Gateways, a scheduler and two workers, each by its own command and with its own data folder."""

from contextlib import ExitStack

import psutil

from tests.programs import Running, free_port, until
from tests.service.server import COMMAND, Server, alive


class Loopback:
    address, prefix = "127.0.0.1", ()


class Deployment(ExitStack):
    def __init__(self, folder, settings, gateways=1, new_host=Loopback):
        super().__init__()
        self.folder, self._new_host, self._gateways = folder, new_host, gateways
        self.settings = {
            "store_url": folder / "store",
            "cluster_tls_dir": folder / "tls",
            "cluster_workers": 1,
        } | settings

    def __enter__(self):
        try:
            host, port = self._new_host(), free_port()
            self.settings["scheduler"] = f"tls://{host.address}:{port}"
            self.scheduler = self.enter_context(
                self.node("scheduler", host, "--host", host.address, "--port", str(port))
            )
            self.workers = [self.enter_context(self.node("worker", self._new_host())) for _ in range(2)]
            self.gateways = [self.enter_context(self._gateway(number)) for number in range(self._gateways)]
            self.gateway = self.gateways[0]
            self.await_workers()
        except BaseException:
            self.close()
            raise
        return self

    def node(self, verb, host=Loopback, *flags, **settings):
        own = self.folder / f"{verb}-{free_port()}"
        return Running(
            [*host.prefix, COMMAND, verb, *flags], own.with_suffix(".log"), self.settings | {"data_dir": own} | settings
        )

    def _gateway(self, number):
        host = self._new_host()
        return Server(
            self.folder / f"gateway-{number}",
            [*host.prefix, COMMAND],
            host=host.address,
            port=free_port(),
            **self.settings,
        )

    def await_workers(self):
        for gateway in self.gateways:
            until(lambda gateway=gateway: len(gateway.get("/v1/cluster").json().get("workers", [])) == 2)

    def worker_processes(self):
        """Those that run tasks: the children of each command's nanny."""
        below = (child for node in self.workers for child in psutil.Process(node.process.pid).children())
        return alive([each for nanny in alive(below) for each in nanny.children()])
