"""Memory and disk run out."""

import os
import subprocess

import numpy as np
import pytest

from tests.conftest import unavailable
from tests.samples import RECORD, clinic, to_csv
from tests.service.conftest import QUICK
from tests.service.server import Server, problem


def test_a_job_that_exhausts_a_workers_memory_fails_alone(tmp_path):
    wide = [
        dict(zip(map("c{}".format, range(4000)), row, strict=True))
        for row in np.random.default_rng(0).random((12, 4000)).round(3)
    ]
    impatient = {"DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "0s"}  # if it counted, no worker would come back
    with Server(tmp_path, worker_memory_mb=520, **impatient) as server:
        table = server.dataset(clinic())
        greedy = server.submit("reduce", dataset=server.dataset(wide), solver="moments", components=2)
        server.run("train", dataset=table, model="beside", **QUICK)
        assert "memory" in server.job(greedy, wait=200)["error"]["detail"]
        server.run("train", dataset=table, model="after", **QUICK)


@pytest.fixture
def small_disk(tmp_path):
    if os.geteuid():
        unavailable("Mounting a small disk needs root.")
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_fails_what_needs_it_and_nothing_is_lost(tmp_path, small_disk):
    def leave(free):
        (ballast := small_disk / "ballast").write_bytes(b"")
        ballast.write_bytes(bytes(os.statvfs(small_disk).f_bavail * 4096 - free))

    with Server(tmp_path, data_dir=small_disk / "data") as server:
        table = server.dataset(content := to_csv(clinic(40_000)))
        server.run("train", dataset=server.dataset(clinic()), model="old", **QUICK)
        answer = server.answer("old", RECORD)
        for room in (len(content) // 2, len(content) + 300_000):
            leave(room)
            assert "disk is full" in problem(server.upload(content), 507)
        for kind, request in {"reduce": {}, "predict": {"model": "old"}, "train": {"model": "new", **QUICK}}.items():
            leave(600_000)
            assert (
                "disk is full" in server.job(server.submit(kind, dataset=table, **request), wait=100)["error"]["detail"]
            ), kind
        leave(0)
        answers = (server.post("/v1/keys", json={"role": "predict"}) for _ in range(1000))
        assert "disk is full" in problem(next(each for each in answers if each.is_error), 507)
        assert server.answer("old", RECORD) == answer
        (small_disk / "ballast").unlink()
        assert server.run("predict", dataset=table, model="old")["result"]["rows"] == 40_000
        assert [each["rows"] for each in server.get("/v1/datasets").json()["items"]] == [200, 40_000]
