"""Prometheus metrics. Labels hold routes, states, and the names of models and columns, and no value from a body."""

from functools import cache

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from models.evaluation.drift import Drift

disable_created_metrics()  # type: ignore[no-untyped-call]

REQUESTS = Histogram(
    "microtome_request_duration_seconds",
    "Time to answer an HTTP request.",
    ["method", "route", "status"],
    buckets=(0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60),
)
PREDICTIONS = Counter("microtome_predictions", "Records and images answered online.", ["model", "version"])
JOBS = Counter("microtome_jobs", "Jobs that ended on this gateway.", ["kind", "state"])
LOADED_BYTES = Gauge("microtome_loaded_model_bytes", "The estimated size of the models in memory.")
QUEUED = Gauge("microtome_queued_predictions", "Images and large requests that wait for, or hold, a thread.")
DRIFT = Gauge("microtome_drift_psi", "A day's inputs against training.", ["model", "version", "column"])
LABEL_DRIFT = Gauge("microtome_prediction_drift_psi", "A day's labels against validation.", ["model", "version"])
MOST_DRIFT_COLUMNS = 50


def show_drift(found: dict[tuple[str, int], Drift]) -> None:
    DRIFT.clear()
    LABEL_DRIFT.clear()
    for version, drift in found.items():
        for shift in drift.columns[:MOST_DRIFT_COLUMNS]:
            if shift.psi is not None:
                DRIFT.labels(*version, shift.name).set(shift.psi)
        if drift.predictions and drift.predictions.psi is not None:
            LABEL_DRIFT.labels(*version).set(drift.predictions.psi)


@cache
def request_timer(method: str, route: str, status: int) -> Histogram:
    return REQUESTS.labels(method, route, status)
