"""Several machines on this one: network namespaces on a private bridge, with no route beyond it."""

import os
import subprocess
import uuid
from contextlib import ExitStack
from dataclasses import dataclass

from tests.conftest import unavailable
from tests.programs import program


@dataclass(frozen=True)
class Host:
    address: str
    prefix: tuple
    """What runs a command there."""


class Network(ExitStack):
    def __init__(self):
        super().__init__()
        if os.geteuid():
            unavailable("Network namespaces need root.")
        self._name, self._count = f"mt{uuid.uuid4().hex[:6]}", 1
        self._subnet = f"198.18.{int(self._name[2:4], 16)}"  # set aside for tests, by RFC 2544
        self.address = f"{self._subnet}.1"
        self._ip(f"link add {self._name} up type bridge", undo=f"link delete {self._name}")
        self._ip(f"address add {self.address}/24 dev {self._name}")

    def new_host(self):
        self._count += 1
        name, address = f"{self._name}-{self._count}", f"{self._subnet}.{self._count}"
        self._ip(f"netns add {name}", undo=f"netns delete {name}")
        self._ip(f"link add {name} up master {self._name} type veth peer name eth0 netns {name}")
        for step in (f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            self._ip(f"-n {name} {step}")
        return Host(address, (program("ip"), "netns", "exec", name))

    def _ip(self, step, undo=None):
        subprocess.run([program("ip"), *step.split()], check=True)
        if undo:
            self.callback(self._ip, undo)
