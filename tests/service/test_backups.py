import itertools
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

from tests.programs import settings_as_environment
from tests.samples import RECORD, clinic
from tests.service.conftest import QUICK, slow_training
from tests.service.server import COMMAND, Server


def microtome(*arguments, **settings):
    return subprocess.run([COMMAND, *arguments], env=settings_as_environment(settings), capture_output=True, text=True)


def test_a_backup_of_a_busy_service_restores_into_postgresql_and_s3_and_back(tmp_path, database, object_store):
    def churn():
        for seed in itertools.takewhile(lambda _: not done.is_set(), itertools.count(1)):
            server.delete(f"/v1/datasets/{server.dataset(clinic(30, seed))}")
            done.wait(0.3)

    with Server(tmp_path / "first") as server, ThreadPoolExecutor() as threads:
        table, key, done = server.dataset(clinic()), server.key("predict"), threading.Event()
        job = server.run("train", dataset=table, model="kept", **QUICK)
        answer, report, rows = (
            server.answer("kept", RECORD),
            server.artifact(job, "report.html"),
            server.get(f"/v1/datasets/{table}/data").text,
        )
        unfinished, churning = server.submit("train", **slow_training(server, "slow")), threads.submit(churn)
        made = microtome("backup", tmp_path / "backup", data_dir=server.data)
        done.set()
        assert (churning.result(), made.returncode) == (None, 0), made.stderr
        assert "not empty" in microtome("backup", tmp_path / "backup", data_dir=server.data).stderr
    assert "not empty" in microtome("restore", tmp_path / "backup", data_dir=server.data).stderr
    assert "not a finished backup" in microtome("restore", tmp_path, data_dir=tmp_path / "none").stderr

    shared = object_store | {"database_url": database.new_database(), "store_url": f"s3://clinic/{uuid.uuid4().hex}"}
    for verb, folder in (("restore", "backup"), ("backup", "again")):
        done = microtome(verb, tmp_path / folder, data_dir=tmp_path / "second" / "data", **shared)
        assert done.returncode == 0, done.stderr
    assert microtome("restore", tmp_path / "again", data_dir=tmp_path / "third" / "data").returncode == 0
    for name, settings in (("second", shared), ("third", {})):
        with Server(tmp_path / name, **settings) as server:
            assert server.post(f"/v1/jobs/{unfinished}/cancel").status_code == 200
            assert server.post("/v1/models/kept/predict", json={"records": [RECORD]}, headers=key).json()[
                "predictions"
            ] == [answer]
            assert (server.artifact(job, "report.html"), server.get(f"/v1/datasets/{table}/data").text) == (
                report,
                rows,
            )
            for dataset in server.get("/v1/datasets").json()["items"]:
                assert (
                    dataset["state"] == "failed" or server.get(f"/v1/datasets/{dataset['id']}/data").status_code == 200
                )
            again = server.run("train", dataset=table, model="kept", **QUICK)["result"]
            assert (again["version"], again["metrics"]) == (2, job["result"]["metrics"])
