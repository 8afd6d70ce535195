"""Times a prediction route, once its answers are shown to be right."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import httpx
import numpy as np

from benchmarks import wrk
from benchmarks.race import Result
from benchmarks.server import Server
from benchmarks.workloads import Workload

EXACT = 1e-3
"""For the reference model itself."""
CLOSE = 0.1
"""For a model fitted anew on the same data, or run at lower precision."""


@dataclass(frozen=True)
class Endpoint:
    server: Server
    workload: Workload
    requests: Sequence[httpx.Request]
    """One for each of the workload's inputs."""
    probabilities: Callable[[Any], list[float]]
    """Finds them in an answer."""
    tolerance: float
    """On the mean, over the inputs, of the largest difference from an expected probability."""

    def measure(self, seconds: int) -> Result:
        """Leaves the server paused."""
        self.server.resume()
        self.check()
        result = wrk.load(self.requests, self.workload.clients, seconds)
        self.check()  # This also waits out the requests that wrk left in the server's queue.
        self.server.pause()
        return result

    def check(self) -> None:
        with httpx.Client(timeout=120) as client:
            answers = [client.send(request).raise_for_status().json() for request in self.requests]
        found = np.array([self.probabilities(answer) for answer in answers])
        difference = np.abs(found - self.workload.expected).max(axis=1).mean()
        if not difference <= self.tolerance:
            raise RuntimeError(
                f"{self.server.name}'s probabilities are off by {difference:.2g}; the limit is {self.tolerance}"
            )
