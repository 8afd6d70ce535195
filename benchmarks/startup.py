"""How soon Microtome is ready, and how much memory it holds while it waits."""

import subprocess
import time
from statistics import median
from timeit import repeat

from benchmarks import microtome
from benchmarks.race import ROUNDS
from benchmarks.report import Findings, Target

SETTLE_S = 5


def show_help() -> None:
    subprocess.run([microtome.COMMAND, "--help"], stdout=subprocess.DEVNULL, check=True)


def run() -> Findings:
    ready, memory = [], []
    for _ in range(ROUNDS):
        with microtome.start() as service:
            time.sleep(SETTLE_S)
            ready.append(service.server.seconds_to_ready)
            memory.append(service.server.memory() / 1e6)
    helped = repeat(show_help, number=1, repeat=ROUNDS)
    return Findings(
        [],
        [
            Target("`microtome serve` to ready", median(ready), "at most", 5, "{:.1f} s"),
            Target("`microtome --help`", median(helped), "at most", 0.3, "{:.2f} s"),
            Target("Idle memory, all processes", median(memory), "at most", 600, "{:.0f} MB"),
        ],
    )
