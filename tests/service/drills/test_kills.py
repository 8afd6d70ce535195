import random
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from app.catalog.jobs import ACTIVE
from tests.programs import until
from tests.samples import RECORD, clinic, from_csv, to_csv

TABLE = to_csv(clinic(1500, seed=9))
JOBS = {
    "train": {"label": "Outcome", "model": "battered", "classifier": {"method": "svm", "C": 1}},
    "reduce": {"label": "Outcome", "components": 2},
    "predict": {"model": "steady"},
}


def insisting(gateway, method, path, **arguments):
    """As a client would, while its gateway is away."""

    def answer():
        with suppress(httpx.TransportError):
            return [gateway.request(method, path, **arguments).raise_for_status().json()]

    return until(answer, 120)[0]


def ended(gateway, path, states):
    return until(lambda: (found := insisting(gateway, "GET", f"{path}?wait=5"))["state"] not in states and found, 200)


def a_days_work(gateway):
    """What an upload and three jobs come to."""
    dataset = insisting(gateway, "POST", "/v1/datasets?wait=0", files={"file": ("t.csv", TABLE)})["id"]
    assert ended(gateway, f"/v1/datasets/{dataset}", ["reading"])["state"] == "ready"
    jobs = [
        insisting(
            gateway,
            "POST",
            f"/v1/jobs/{kind}",
            json={"dataset": dataset, **fields},
            headers={"Idempotency-Key": uuid.uuid4().hex},
        )
        for kind, fields in JOBS.items()
    ]
    return [ended(gateway, f"/v1/jobs/{job['id']}", ACTIVE) for job in jobs]


def outcome(gateway, jobs):
    assert [job["error"] for job in jobs] == [None] * 3
    trained, reduced, predicted = jobs
    answer = gateway.answer(f"battered@{trained['result']['version']}", RECORD)
    rows = gateway.get(f"/v1/datasets/{reduced['id']}/data").text
    return trained["result"]["metrics"], answer, rows, gateway.artifact(predicted, "predictions.csv")


@pytest.mark.timeout(1800)
def test_whatever_is_killed_each_job_ends_once_and_as_it_would_have(deployment, size):
    gateway, chance, kills, restarts = deployment.gateway, random.Random(0), size(4, 50), 0
    expected = outcome(gateway, a_days_work(gateway))
    began = time.monotonic()
    a_days_work(gateway)
    usual = time.monotonic() - began
    with ThreadPoolExecutor(1) as thread:
        for kill in range(kills):
            work = thread.submit(a_days_work, gateway)
            time.sleep(usual * chance.random())
            if victim := [None, deployment.scheduler, gateway, chance.choice(deployment.workers)][kill % 4]:
                victim.stop(signal.SIGKILL)
                victim.start()
            else:
                chance.choice(deployment.worker_processes()).kill()
            jobs = work.result()
            assert outcome(gateway, jobs) == expected
            restarts += sum(job["attempt"] - 1 for job in jobs)
            deployment.await_workers()
    assert gateway.get("/v1/models/battered").json()["versions"] == list(range(1, kills + 3))
    for dataset in gateway.get("/v1/datasets?limit=1000").json()["items"]:
        assert len(from_csv(gateway.get(f"/v1/datasets/{dataset['id']}/data").text)) == dataset["rows"]
    print(f"\n{kills} kills, {3 * kills} jobs, {restarts} started again")
