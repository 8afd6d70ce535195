"""One-row requests to an SVM, from many clients and from one."""

import csv
import io
from contextlib import ExitStack
from typing import Any

from benchmarks import microtome
from benchmarks.endpoint import CLOSE
from benchmarks.peers import launch
from benchmarks.race import Result, race, typical
from benchmarks.report import Findings, Target, standings
from benchmarks.workloads import TABLE, Workload, table_workloads

MODEL = "breast-cancer"
LABEL = "diagnosis"


def as_csv() -> bytes:
    text = io.StringIO()
    rows = ([*row, TABLE.target_names[label]] for row, label in zip(TABLE.data, TABLE.target, strict=True))
    csv.writer(text).writerows([[*TABLE.feature_names, LABEL], *rows])
    return text.getvalue().encode()


def json_record(row: list[float]) -> dict[str, Any]:
    return {"json": {"records": [dict(zip(TABLE.feature_names, row, strict=True))]}}


def compare(service: microtome.Microtome, workload: Workload) -> tuple[str, Result, list[Result]]:
    """Returns the standings, Microtome's result and the peers'."""
    ours = service.contender(MODEL, "defaults", workload, json_record, CLOSE)
    ours.measure(workload.warm_up_seconds)
    with ExitStack() as stack:
        peers = launch.start_tuned(workload, stack)
        rounds = race([ours, *peers], workload)
    return standings(workload, rounds), typical(rounds[ours]), [typical(rounds[peer]) for peer in peers]


def run() -> Findings:
    busy, lone = table_workloads()
    with microtome.start() as service:
        dataset = service.upload("breast-cancer.csv", as_csv())
        service.train(dataset=dataset, label=LABEL, model=MODEL, classifier={"method": "svm"})
        busy_standings, ours, peers = compare(service, busy)
        rate = ours.rate / max(peer.rate for peer in peers)
        lone_standings, ours, peers = compare(service, lone)
        latency = ours.latency_ms / min(peer.latency_ms for peer in peers)
    return Findings(
        [busy_standings, lone_standings],
        [
            Target(
                f"Rows per second, {busy.clients} clients, against the best peer",
                rate,
                "at least",
                4,
                "{:.2f}x",
            ),
            Target("Row latency, one client, against the best peer", latency, "at most", 0.25, "{:.2f}x"),
        ],
    )
