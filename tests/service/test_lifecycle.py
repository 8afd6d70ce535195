import re
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from tests.programs import until
from tests.samples import RECORD, clinic
from tests.service.conftest import QUICK, slow_training
from tests.service.server import COMMAND, Server, alive, problem


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_however_it_ends_no_worker_is_left_and_the_job_finishes_after_a_restart(tmp_path, how):
    with Server(tmp_path) as server:
        server.run("train", dataset=server.dataset(clinic()), model="old", **QUICK)
        answer, request = server.answer("old", RECORD), slow_training(server, "new", cost=1)
        id = server.submit("train", **request)
        until(lambda: server.job(id)["progress"]["fraction"] > 0.1)
        children = server.children
        assert server.stop(how) == (-how if how == signal.SIGKILL else 0)
        until(lambda: not alive(children), 5)
        assert "Traceback" not in server.log

        server.start()
        job = server.job(id, wait=120)
        assert (job["state"], job["attempt"], job["result"]["version"]) == ("succeeded", 2, 1)
        assert server.answer("old", RECORD) == answer
        if how == signal.SIGKILL:
            assert job["result"]["metrics"] == server.run("train", **request)["result"]["metrics"]
        until(lambda: [folder.name for folder in server.data.glob(f"store/jobs/{id}/*")] == ["2"], 5)


def test_a_job_outlives_its_workers_and_its_cluster(tmp_path):
    with Server(tmp_path) as server:
        server.run("train", dataset=server.dataset(clinic()), model="old", **QUICK)
        for victims in ("spawn_main", "workers.cluster"):
            id = server.submit("train", **slow_training(server, "new", cost=1))
            until(lambda id=id: server.job(id)["progress"]["fraction"] > 0.1)
            for child in [child for child in alive(server.children) if victims in " ".join(child.cmdline())]:
                child.kill()
            assert server.answer("old", RECORD)["label"] == "Yes"
            assert server.job(id, wait=120)["state"] == "succeeded"
        assert server.get("/v1/models/new").json()["versions"] == [1, 2]


def test_predictions_go_on_without_the_catalog_for_a_stated_time(tmp_path):
    def rename(old, new):
        with closing(sqlite3.connect(server.data / "catalog.sqlite", timeout=10)) as catalog:
            catalog.execute(f"ALTER TABLE {old} RENAME TO {new}")

    with Server(tmp_path, catalog_grace_seconds="4") as server:
        server.run("train", dataset=server.dataset(clinic()), model="old", **QUICK)
        rename("revision", "away")
        until(lambda: not server.get("/readyz").json()["catalog"])
        assert server.answer("old", RECORD)["label"] == "Yes"
        until(lambda: server.predict("old", RECORD).status_code == 503)
        rename("away", "revision")
        until(lambda: server.predict("old", RECORD).status_code == 200)

        server.stop()
        server.settings["preload"] = "old, absent"
        server.start(ready=False)
        until(lambda: "no model 'absent'" in problem(server.get("/readyz"), 503))


def test_it_listens_on_loopback_alone_and_its_workers_give_way(server, trained):
    processes = [psutil.Process(server.process.pid), *alive(server.children)]
    sockets = [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]
    assert len(sockets) > 4
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    assert all(child.nice() > processes[0].nice() for child in processes[1:])


def test_the_demo_makes_a_key_and_prints_a_line_that_works(tmp_path):
    with Server(tmp_path, verb="demo", api_key="") as server:
        until(lambda: "Still serving" in server.output)
        key = (server.data / "admin.key").read_text().strip()
        assert f"admin.key: {key}" in server.output
        assert [stat.S_IMODE(path.stat().st_mode) for path in (server.data, server.data / "admin.key")] == [
            0o700,
            0o600,
        ]
        line = re.search(r"^curl .*", server.output, re.MULTILINE)[0]
        assert '"label":"malignant"' in subprocess.check_output(line, shell=True, text=True)


def test_it_says_why_it_cannot_start(server, tmp_path):
    def refusal(*arguments):
        ended = subprocess.run([COMMAND, "serve", *arguments], capture_output=True, text=True, timeout=60)
        assert ended.returncode == 1
        return ended.stderr

    assert "Another Microtome is using" in refusal("--data-dir", server.data, "--port", "0")
    assert "Address already in use" in refusal("--data-dir", tmp_path, "--port", str(server.base_url.port))
    assert "MICROTOME_PORT" in refusal("--data-dir", tmp_path, "--port", "70000")


def test_telemetry_is_off_before_any_library_that_has_it_is_imported():
    script = "import os, sys, models; print(os.environ['OPENVINO_TELEMETRY_OPTOUT'], 'openvino' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], env={}, text=True).split() == ["1", "False"]
