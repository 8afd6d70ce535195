"""Record predictions while training fills the cluster, and refusals while images come ten times too fast."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import httpx
import numpy as np
import polars as pl

from benchmarks import generated, microtome, wrk
from benchmarks.asking import TABLE
from benchmarks.microtome import Microtome
from benchmarks.race import ROUNDS
from benchmarks.report import Findings, Target

CLIENTS, PACE, SECONDS = 4, 200, 3
FLOOD_CLIENTS, FLOOD_SECONDS = 400, 8


def post(service: Microtome, path: str, **body: object) -> httpx.Request:
    return service.client.build_request("POST", path, **body)  # type: ignore[arg-type]


def paced_p99(service: Microtome, request: httpx.Request) -> float:
    times = []
    for _ in range(SECONDS * PACE):
        times.append(service.client.send(request).raise_for_status().elapsed.total_seconds())
        time.sleep(max(0, 1 / PACE - times[-1]))
    return float(np.quantile(times, 0.99))


def slowdowns(service: Microtome) -> list[float]:
    """At a hospital's pace, and flat out."""
    file = generated.table(4000)
    service.train(dataset=(dataset := service.upload("t.csv", file.read_bytes())), model="m", **TABLE)
    request, ratios = post(service, "/v1/models/m/predict", json={"records": pl.read_csv(file).head(1).to_dicts()}), []

    def both() -> np.ndarray:
        return np.array([paced_p99(service, request), wrk.load([request], CLIENTS, SECONDS).p99_ms])

    for _ in range(ROUNDS):
        idle, training = both(), {"dataset": dataset, "model": "long", "folds": 20, **TABLE}
        job = service.call("POST", "/v1/jobs/train", json=training).json()
        time.sleep(1)
        ratios.append(both() / idle)
        service.call("POST", f"/v1/jobs/{job['id']}/cancel")  # a 409 if it had ended, and so was no load
        time.sleep(4)
    return list(np.median(ratios, axis=0))


def refusal_ms(service: Microtome) -> float:
    tiles = service.upload("t.zip", service.call("GET", "/v1/samples/tiles.zip").content)
    service.train(dataset=tiles, model="tiles")
    image = service.call("GET", f"/v1/datasets/{tiles}/image", params={"file": "case00-0.png"}).content
    request, times = post(service, "/v1/models/tiles/predict", content=image), []
    with ThreadPoolExecutor() as thread:
        flood = thread.submit(wrk.load, [request], FLOOD_CLIENTS, FLOOD_SECONDS, refusals=True)
        while not flood.done():
            if (answer := service.client.send(request)).status_code == 503:
                times.append(1000 * answer.elapsed.total_seconds())
    return median(times)


def run() -> Findings:
    with microtome.start() as service:
        (paced, flat_out), refusal = slowdowns(service), refusal_ms(service)
    targets = [
        Target(f"p99 of {PACE} records a second during training, against idle", paced, "at most", 3, "{:.2f}x"),
        Target(f"The same for {CLIENTS} clients who never pause", flat_out, "at most", 3, "{:.2f}x"),
        Target(f"A 503, among {FLOOD_CLIENTS} clients who retry at once", refusal, "at most", 100, "{:.0f} ms"),
    ]
    return Findings([], targets)
