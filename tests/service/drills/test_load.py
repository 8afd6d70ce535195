"""Much work, and far too much."""

import itertools
import json
import re
import socket
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.programs import settings_as_environment, until
from tests.samples import RECORD, clinic, tile
from tests.service.conftest import QUICK
from tests.service.drills.traffic import hammer, request
from tests.service.server import COMMAND, KEY, Server, alive

BODY = json.dumps({"records": [RECORD]}).encode()


def megabytes(*processes):
    return sum(process.memory_info().rss for process in processes) / 2**20


def test_several_gateway_processes_share_a_cluster_and_aliases_move_under_load(tmp_path, size):
    with Server(tmp_path, workers=2) as server, ThreadPoolExecutor() as threads:
        server.headers["Connection"] = "close"  # so that either process may get the next request
        table, expected, done = server.dataset(clinic()), {}, threading.Event()
        for version, cost in ((1, 0.01), (2, 10)):
            server.run("train", dataset=table, label="Outcome", model="m", classifier={"method": "logistic", "C": cost})
            expected[version] = server.answer(f"m@{version}", RECORD)["probabilities"]
        assert len(server.get("/v1/cluster").json()["workers"]) == 2
        load = threads.submit(hammer, server, request("/v1/models/m/predict", BODY), 16, lambda: not done.is_set())
        try:
            for move in range(size(20, 100)):
                assert server.put("/v1/models/m/aliases/live", json={"version": 2 - move % 2}).status_code == 200
                time.sleep(0.03)
        finally:
            done.set()
        assert {status for status, _ in load.result()} == {200}
        answers = [json.loads(body) for _, body in load.result()]
        assert {answer["version"] for answer in answers} == {1, 2}
        assert all(
            each["predictions"][0]["probabilities"] == pytest.approx(expected[each["version"]]) for each in answers
        )
        counted = [
            line for line in server.get("/metrics").text.splitlines() if line.startswith("microtome_predictions_total")
        ]
        assert sum(float(line.split()[-1]) for line in counted) == load.result().total() + 2
        print(f"\n{load.result().total():,} answers while the alias moved")

        for process in alive(children := psutil.Process(server.process.pid).children()):
            if "resource_tracker" not in " ".join(process.cmdline()):
                process.kill()
        assert server.run("predict", dataset=table, model="m")["result"]["rows"] == 200
        children = server.children
    until(lambda: not alive(children), 5)


def test_ten_times_too_much_is_refused_and_passes(server, tissue, trained, size):
    gateway, image = psutil.Process(server.process.pid), tile("tumour", 1, 256)
    answer, message = server.answer("tissue", image), request("/v1/models/tissue/predict", image, "image/png")
    until_then = time.monotonic() + 2
    capacity = hammer(server, message, 4, lambda: time.monotonic() < until_then).total() / 2
    warm, descriptors, peak, slowest = megabytes(gateway), gateway.num_fds(), 0, 0
    seconds = size(4, 60)
    until_then = time.monotonic() + seconds
    with ThreadPoolExecutor() as thread:
        # A client that is refused waits a second, so each beyond the queue asks once a second.
        flood = thread.submit(
            hammer,
            server,
            message,
            128 * psutil.cpu_count() + int(10 * capacity),
            lambda: time.monotonic() < until_then,
        )
        while not flood.done():
            with socket.create_connection(("127.0.0.1", server.base_url.port)) as vanishing:
                vanishing.sendall(message[: len(message) // (1 + int(time.time()) % 2)])
                vanishing.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            slowest = max(slowest, server.get("/healthz").raise_for_status().elapsed.total_seconds())
            assert server.answer("clinic", RECORD)["label"] == "Yes"
            peak = max(peak, megabytes(gateway))
            time.sleep(0.1)
    counts = {
        status: sum(count for (own, _), count in flood.result().items() if own == status)
        for status, _ in flood.result()
    }
    assert set(counts) == {200, 503}
    assert peak - warm < 400
    assert server.answer("tissue", image) == answer
    until(lambda: gateway.num_fds() <= descriptors + 10, 10)
    print(f"\ncapacity {capacity:.0f}/s; {counts} in {seconds} s; +{peak - warm:.0f} MB; health {slowest:.2f} s")


@pytest.mark.timeout(1200)
def test_nothing_leaks_over_many_predictions_and_jobs(full_size, tmp_path):
    def work(predictions, jobs):
        sent = itertools.count()
        answers = hammer(server, request("/v1/models/m/predict", BODY), 16, lambda: next(sent) < predictions)
        assert ({status for status, _ in answers}, answers.total()) == ({200}, predictions)
        for _ in range(jobs // 4):
            table = server.dataset(clinic())
            for kind, fields in {
                "train": {"model": "brief", **QUICK},
                "predict": {"model": "m"},
                "evaluate": {"model": "m"},
            }.items():
                server.run(kind, dataset=table, **fields)
            server.delete(f"/v1/datasets/{table}").raise_for_status()
            server.delete("/v1/models/brief").raise_for_status()
        time.sleep(1)
        processes = [psutil.Process(server.process.pid), *alive(server.children)]
        files = [file for folder in ("store", "tmp") for file in (server.data / folder).rglob("*") if file.is_file()]
        return (
            megabytes(*processes),
            sum(each.num_fds() for each in processes),
            [file for file in files if file.name != "report.html"],
        )

    with Server(tmp_path) as server:
        server.run("train", dataset=server.dataset(clinic(seed=1)), model="m", **QUICK)
        warm, end = work(20_000, 16), work(1_000_000, 200)
    assert end[0] < 1.1 * warm[0]
    assert end[1] <= warm[1] + 12  # connections in pools come and go
    assert sorted(end[2]) == sorted(warm[2])
    print(f"\n{warm[0]:.0f} MB and {warm[1]} descriptors when warm, {end[0]:.0f} MB and {end[1]} at the end")


def test_locusts_users_get_only_right_answers(full_size, server):
    options = "--headless --only-summary --users 25 --spawn-rate 25 --run-time 60s --stop-timeout 60"
    file = Path(__file__).parents[3] / "locustfile.py"
    command = [COMMAND.with_name("locust"), "-f", file, "--host", str(server.base_url), *options.split()]
    done = subprocess.run(command, env=settings_as_environment({"api_key": KEY}), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    print(summary := done.stderr[done.stderr.index("Type ") :])
    assert all(name in summary for name in ("one record", "image, predict", "train, to its end"))
    assert re.search(r"Aggregated +\d+ +0\(0.00%\)", summary)
