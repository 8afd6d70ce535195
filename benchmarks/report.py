"""Writes the figures as Markdown."""

import platform
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import psutil

from benchmarks.peers.catalog import PEERS
from benchmarks.peers.settings import CORES
from benchmarks.race import ROUNDS, Rounds, typical
from benchmarks.workloads import Workload

LIBRARIES = ("microtome", "openvino", "torch", "torchvision", "scikit-learn", "numpy")


@dataclass(frozen=True)
class Target:
    work: str
    measured: float
    bound: Literal["at least", "at most"]
    limit: float
    template: str
    """Formats a figure with its unit."""

    @property
    def met(self) -> bool:
        return self.measured >= self.limit if self.bound == "at least" else self.measured <= self.limit


@dataclass(frozen=True)
class Findings:
    sections: list[str]
    targets: list[Target]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def standings(workload: Workload, rounds: Rounds) -> str:
    rows = []
    for contender, results in rounds.items():
        result = typical(results)
        each = ", ".join(f"{run.rate:.1f}" for run in results)
        rows.append([contender.name, contender.settings, f"{result.rate:,.1f}", each, f"{result.latency_ms:.2f}"])
    header = ["Server", "Settings", "Requests/s", "In each round", "Median latency, ms"]
    clients = "one client" if workload.clients == 1 else f"{workload.clients} clients"
    return f"## {workload.title}, {clients}\n\n{table(header, rows)}"


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    vector_flags = sorted(
        {"avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_tile"} & {*cpu.get("flags", "").split()}
    )
    hardware = [cpu.get("model name", platform.machine()), f"{CORES} cores", *vector_flags]
    software = [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in LIBRARIES)]
    return (
        f"- Hardware: {', '.join(hardware)}, {psutil.virtual_memory().total / 2**30:.0f} GiB.\n"
        f"- Versions: {', '.join(software)}.\n"
        f"- Peers: {', '.join(peer.requirements[0].replace('==', ' ') for peer in PEERS)}.\n"
        f"- A server's figure is the median of {ROUNDS} rounds. The load generator, wrk, shares the cores.\n"
        "- Workers that share a socket may split the connections unevenly, so their rounds vary more."
    )


def render(findings: Sequence[Findings]) -> str:
    targets = [
        [
            target.work,
            target.template.format(target.measured),
            f"{target.bound} {target.template.format(target.limit)}",
            "yes" if target.met else "**no**",
        ]
        for found in findings
        for target in found.targets
    ]
    summary = table(["Work", "Measured", "Target", "Met"], targets)
    sections = [section for found in findings for section in found.sections]
    return "\n\n".join(["# Benchmarks", machine(), "## Targets", summary, *sections]) + "\n"
