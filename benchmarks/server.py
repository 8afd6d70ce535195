"""Runs a server with all of its processes: start, pause, weigh, stop."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import httpx
import psutil

from benchmarks.paths import CACHE
from benchmarks.peers.settings import HOST

START_LIMIT_S = 120
STOP_LIMIT_S = 3


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        port: int = listener.getsockname()[1]
    return port


def send(number: signal.Signals, processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@dataclass
class Server:
    name: str
    url: str
    process: psutil.Popen
    seconds_to_ready: float = 0

    def processes(self) -> list[psutil.Process]:
        """Parents come before their children."""
        return [self.process, *self.process.children(recursive=True)]

    def memory(self) -> int:
        return sum(process.memory_info().rss for process in self.processes())

    def pause(self) -> None:
        """An idle server still polls, and on a small machine that would slow the one being timed."""
        send(signal.SIGSTOP, self.processes())

    def resume(self) -> None:
        # Children first, so that no supervisor wakes to find its workers silent.
        send(signal.SIGCONT, reversed(self.processes()))

    def stop(self) -> None:
        self.resume()
        processes = self.processes()
        send(signal.SIGTERM, processes)
        _, survivors = psutil.wait_procs(processes, STOP_LIMIT_S)
        send(signal.SIGKILL, survivors)


@contextmanager
def serve(
    name: str, command: Sequence[str], environment: Mapping[str, str], port: int, ready_path: str
) -> Iterator[Server]:
    """Starts the command in an empty folder, and yields once `ready_path` answers 200."""
    log = CACHE / "logs" / f"{name.lower()}.log"
    log.parent.mkdir(exist_ok=True)
    with TemporaryDirectory() as folder, log.open("w") as output, httpx.Client() as client:
        started = time.perf_counter()
        process = psutil.Popen(
            command, cwd=folder, env={**os.environ, **environment}, stdout=output, stderr=subprocess.STDOUT
        )
        server = Server(name, f"http://{HOST}:{port}", process)
        try:
            while not answers(client, server.url + ready_path):
                if process.poll() is not None or time.perf_counter() - started > START_LIMIT_S:
                    raise RuntimeError(f"{name} stopped or was not ready in {START_LIMIT_S} s: see {log}")
                time.sleep(0.02)
            server.seconds_to_ready = time.perf_counter() - started
            yield server
        finally:
            with suppress(psutil.NoSuchProcess):
                server.stop()


def answers(client: httpx.Client, url: str) -> bool:
    try:
        return client.get(url).is_success
    except httpx.TransportError:
        return False
