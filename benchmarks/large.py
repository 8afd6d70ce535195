"""Reading, cleaning, selecting, training and scoring as tables grow: time, and the most memory of any process."""

import logging
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks import generated, microtome
from benchmarks.peers.settings import CORES
from benchmarks.report import Findings, Target, table

SVM = {"method": "svm", "C": 2, "gamma": 0.02}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    busy: float
    """The share of the cores' time that the cluster's processes took."""


def measure(service: microtome.Microtome, work: Callable[[], Any]) -> Cost:
    def spent() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in service.server.processes()[1:])

    began, before = time.perf_counter(), spent()
    memory = service.peak(work)[1]
    seconds = time.perf_counter() - began
    logger.info("%s", cost := Cost(seconds, memory / 1e9, (spent() - before) / seconds / CORES))
    return cost


def upload(service: microtome.Microtome, file: Path) -> None:
    """By curl, since a Python client would take a core of its own."""
    headers, url = (
        f"Authorization: {service.client.headers['Authorization']}",
        f"{service.server.url}/v1/datasets?wait=900",
    )
    subprocess.run(
        ["curl", "--silent", "--fail", "--header", headers, "--form", f"file=@{file}", url],
        check=True,
        capture_output=True,
    )


def costs(file: Path, *steps: list[tuple[str, dict[str, Any]]]) -> list[Cost]:
    """Of the upload and then of each list of jobs, on a new server that has done the same to a small table."""
    with microtome.start() as service:
        for each in (generated.table(20_000), file):
            found = [measure(service, lambda each=each: upload(service, each))]
            dataset = service.call("GET", "/v1/datasets").json()["items"][0]["id"]
            for jobs in steps:
                found.append(
                    measure(
                        service,
                        lambda jobs=jobs, dataset=dataset: [
                            service.finish(kind, dataset=dataset, **fields) for kind, fields in jobs
                        ],
                    )
                )
    return found


def run() -> Findings:
    gigabyte = generated.of_gigabytes(1)
    with tempfile.NamedTemporaryFile() as parquet:
        began = time.perf_counter()
        pl.scan_csv(gigabyte).sink_parquet(parquet.name)
        polars = time.perf_counter() - began
    [reading], label = costs(gigabyte), {"label": "outcome"}
    few, many = (costs(generated.table(rows), [("clean", label)], [("select", label)]) for rows in (10**6, 10**7))
    fitting = [
        ("train", {"model": "large", "classifier": SVM, "promote": True, **label}),
        ("predict", {"model": "large"}),
    ]
    small, large = (costs(generated.of_gigabytes(size), fitting)[1] for size in (0.5, 5))
    named = {
        f"Uploading and reading 1 GB (Polars alone: {polars:.1f} s)": reading,
        "`clean`, 1 million rows": few[1],
        "`clean`, 10 million rows": many[1],
        "`select`, 1 million rows": few[2],
        "`select`, 10 million rows": many[2],
        "`train` with `svm`, then `predict`, 0.5 GB": small,
        "The same, 5 GB": large,
    }
    rows = [[name, f"{each.seconds:.1f}", f"{each.gigabytes:.2f}", f"{each.busy:.0%}"] for name, each in named.items()]
    return Findings(
        [f"## Large tables\n\n{table(['Work', 'Seconds', 'Largest process, GB', 'Cluster busy'], rows)}"],
        [
            Target(
                "Reading 1 GB, against Polars streaming it to Parquet",
                reading.seconds / polars,
                "at most",
                2,
                "{:.2f}x",
            ),
            Target("The same, largest process", reading.gigabytes, "at most", 1.5, "{:.2f} GB"),
            *(
                Target(
                    f"`{kind}` on ten times the rows, {what}",
                    getattr(many[place], field) / getattr(few[place], field),
                    "at most",
                    most,
                    "{:.2f}x",
                )
                for place, kind in ((1, "clean"), (2, "select"))
                for what, field, most in (("time", "seconds", 12), ("memory", "gigabytes", 1.25))
            ),
            Target("Fitting and scoring 5 GB, against 0.5 GB", large.seconds / small.seconds, "at most", 12, "{:.1f}x"),
            Target("The same, largest process", large.gigabytes, "at most", 2, "{:.2f} GB"),
            Target("The same, cluster busy", large.busy, "at least", 0.9, "{:.0%}"),
        ],
    )
