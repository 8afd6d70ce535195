"""How a peer is tuned, and how the launcher tells it so."""

import json
import os
from dataclasses import asdict, dataclass, fields
from importlib import import_module
from typing import Any, Protocol

HOST = "127.0.0.1"
CORES = os.cpu_count() or 1


class Model(Protocol):
    def predict(self, inputs: list[Any], /) -> list[list[float]]: ...


@dataclass(frozen=True)
class Settings:
    workers: int = 1
    """Processes that hold the model. With none, MLServer holds it in its main process."""
    threads: int = 0
    """Threads that call the model in each process. With none, its main loop calls it."""
    batch: int = 1
    wait_ms: float = 0
    """How long a batch may wait to fill."""
    fast_queue: bool = False
    """LitServe's ZeroMQ transport."""

    def __str__(self) -> str:
        shown = [f for f in fields(self) if f.name == "workers" or getattr(self, f.name) != f.default]
        return ", ".join(f"{field.name}={getattr(self, field.name)}" for field in shown)

    def environment(self, model: str, port: int) -> dict[str, str]:
        callers = max(self.workers, 1) * max(self.threads, 1)
        return {
            "PEER_SETTINGS": json.dumps(asdict(self)),
            "PEER_MODEL": model,
            "PEER_PORT": str(port),
            "OMP_NUM_THREADS": str(1 if model == "engine" else max(CORES // callers, 1)),
        }


@dataclass(frozen=True)
class Assignment:
    """What a peer's process was asked to serve."""

    model: str
    port: int
    settings: Settings

    @classmethod
    def read(cls) -> "Assignment":
        settings = Settings(**json.loads(os.environ["PEER_SETTINGS"]))
        return cls(os.environ["PEER_MODEL"], int(os.environ["PEER_PORT"]), settings)

    def load(self) -> Model:
        model: Model = import_module(f"benchmarks.peers.{self.model}").Model()
        return model
