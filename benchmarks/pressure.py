"""Record predictions while training fills the cluster, and refusals while images come ten times too fast."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import httpx
import polars as pl

from benchmarks import generated, microtome, wrk
from benchmarks.asking import TABLE
from benchmarks.microtome import Microtome
from benchmarks.race import ROUNDS
from benchmarks.report import Findings, Target

CLIENTS, FLOOD_CLIENTS, FLOOD_SECONDS = 4, 400, 8


def post(service: Microtome, path: str, **body: object) -> httpx.Request:
    return service.client.build_request("POST", path, **body)  # type: ignore[arg-type]


def slowdown(service: Microtome) -> float:
    file = generated.table(4000)
    service.train(dataset=(dataset := service.upload("t.csv", file.read_bytes())), model="m", **TABLE)
    request, ratios = post(service, "/v1/models/m/predict", json={"records": pl.read_csv(file).head(1).to_dicts()}), []
    for _ in range(ROUNDS):
        idle = wrk.load([request], CLIENTS, 3).p99_ms
        job = service.call(
            "POST", "/v1/jobs/train", json={"dataset": dataset, "model": "long", "folds": 20, **TABLE}
        ).json()
        time.sleep(1)
        ratios.append(wrk.load([request], CLIENTS, 3).p99_ms / idle)
        service.call("POST", f"/v1/jobs/{job['id']}/cancel")  # a 409 if it had ended, and so was no load
        time.sleep(4)
    return median(ratios)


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
        return Findings(
            [],
            [
                Target(
                    "p99 of record predictions during training, against idle",
                    slowdown(service),
                    "at most",
                    3,
                    "{:.2f}x",
                ),
                Target(
                    f"A 503, among {FLOOD_CLIENTS} clients who retry at once",
                    refusal_ms(service),
                    "at most",
                    100,
                    "{:.0f} ms",
                ),
            ],
        )
