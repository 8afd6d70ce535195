"""Installs a peer in an environment of its own, starts it, and finds its best settings."""

import subprocess
import sysconfig
import venv
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from benchmarks.endpoint import CLOSE, EXACT, Endpoint
from benchmarks.paths import CACHE, ROOT
from benchmarks.peers.catalog import PEERS, Peer
from benchmarks.peers.settings import Settings
from benchmarks.race import Contender, tune
from benchmarks.server import free_port, serve
from benchmarks.workloads import Workload


def install(name: str, requirements: Sequence[str]) -> Path:
    """Returns the folder of the environment's programs."""
    home = CACHE / "environments" / name.lower()
    installed, wanted = home / "requirements.txt", "\n".join(requirements)
    if not installed.exists() or installed.read_text() != wanted:
        venv.create(home, clear=True, symlinks=True, with_pip=True)
        # The project's packages come after the peer's own, so all share one torch and one scikit-learn.
        packages = Path(sysconfig.get_path("purelib", vars={"base": str(home)}))
        (packages / "project.pth").write_text(sysconfig.get_path("purelib"))
        subprocess.run([home / "bin" / "pip", "install", "--quiet", *requirements], check=True)
        installed.write_text(wanted)
    return home / "bin"


@contextmanager
def start(peer: Peer, settings: Settings, workload: Workload) -> Iterator[Contender]:
    program, *arguments = peer.command
    port = free_port()
    environment = {
        "PYTHONPATH": str(ROOT),
        **settings.environment(workload.model, port),
        **peer.environment(settings, port),
    }
    command = [str(install(peer.name, peer.requirements) / program), *arguments]
    encode, is_ours = peer.encoders[workload.model], workload.model == "engine"
    with serve(peer.name, command, environment, port, peer.ready_path) as server:
        url = server.url + peer.predict_path
        requests = [httpx.Request("POST", url, **encode(item)) for item in workload.inputs]
        endpoint = Endpoint(server, workload, requests, peer.probabilities, CLOSE if is_ours else EXACT)
        yield Contender(peer.name + " with our engine" * is_ours, str(settings), endpoint.measure)


def start_tuned(workload: Workload, stack: ExitStack) -> list[Contender]:
    """Starts every peer that serves the workload, each at its best settings, until the stack closes."""
    return [
        tune([start(peer, settings, workload) for settings in candidates], workload, stack)
        for peer in PEERS
        if (candidates := peer.candidates.get(workload.name))
    ]
