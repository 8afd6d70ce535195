"""The floor under an image request: Microtome's own decoding and engine, with no HTTP."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from functools import partial
from itertools import cycle
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from upath import UPath

from benchmarks.peers.settings import CORES
from benchmarks.race import Contender, Result, tune
from benchmarks.workloads import Workload
from models.checkpoint import load


def measure(features: Callable[[Any], object], inputs: list[Any], threads: int, seconds: int) -> Result:
    """Counts the calls that end in time, as wrk does."""
    deadline = time.perf_counter() + seconds

    def call_until_deadline() -> list[float]:
        latencies: list[float] = []
        bodies = cycle(inputs)
        while True:
            started = time.perf_counter()
            features(next(bodies))
            if (ended := time.perf_counter()) > deadline:
                return latencies
            latencies.append(ended - started)

    with ThreadPoolExecutor(threads) as pool:
        callers = [pool.submit(call_until_deadline) for _ in range(threads)]
    latencies = [latency for caller in callers for latency in caller.result()]
    return Result(len(latencies) / seconds, median(latencies) * 1e3)


def start_tuned(checkpoint: bytes, precision: str, workload: Workload, stack: ExitStack) -> Contender:
    folder = UPath(stack.enter_context(TemporaryDirectory()))
    file = folder / "checkpoint.zip"
    file.write_bytes(checkpoint)
    reader = load(file).pipeline.intake.start(cache=folder, streams=CORES)
    candidates = [
        Contender(
            "Microtome without HTTP",
            f"{precision}, threads={threads}",
            partial(measure, reader.read, workload.inputs, threads),
        )
        for threads in (CORES, 2 * CORES)
    ]
    return tune([nullcontext(candidate) for candidate in candidates], workload, stack)
