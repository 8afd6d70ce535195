"""Microtome as its users meet it: the command with default settings, then HTTP alone."""

import csv
import io
import json
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import httpx

from benchmarks.endpoint import Endpoint
from benchmarks.race import Contender
from benchmarks.server import Server, free_port, serve
from benchmarks.workloads import Workload

NAME = "Microtome"
COMMAND = str(Path(sys.executable).with_name("microtome"))
PATIENCE_S = 900


@dataclass(frozen=True)
class Microtome:
    server: Server
    client: httpx.Client

    def call(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        response = self.client.request(method, path, **arguments)
        if not response.is_success:
            raise RuntimeError(f"{method} {path} answered {response.status_code}: {response.text}")
        return response

    def upload(self, name: str, content: bytes | IO[bytes], **fields: str) -> str:
        dataset = self.call(
            "POST", "/v1/datasets", files={"file": (name, content)}, data=fields, params={"wait": PATIENCE_S}
        ).json()
        identifier: str = dataset["id"]
        return identifier

    def import_folder(self, path: str) -> str:
        identifier: str = self.call(
            "POST", "/v1/datasets", files={"path": (None, path)}, params={"wait": PATIENCE_S}
        ).json()["id"]
        return identifier

    def finish(self, kind: str, **request: Any) -> dict[str, Any]:
        job: dict[str, Any] = self.call("POST", f"/v1/jobs/{kind}", json=request).json()
        while job["state"] in ("queued", "running"):
            job = self.call("GET", f"/v1/jobs/{job['id']}", params={"wait": 30}).json()
        if job["state"] != "succeeded":
            raise RuntimeError(f"The {kind} job {job['state']}: {job['error']}")
        return job

    def peak(self, work: Callable[[], Any]) -> tuple[Any, int]:
        """Gives the work's result, and the most memory that any one process has held since it began."""
        processes = self.server.processes()
        for process in processes:
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the kernel's high-water mark
        result = work()
        statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in processes)
        return result, 1024 * max(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses)

    def watch(self, kind: str, **request: Any) -> tuple[dict[str, Any], int]:
        return self.peak(lambda: self.finish(kind, **request))

    def train(self, **request: Any) -> dict[str, Any]:
        return self.finish("train", **request)

    def predictions(self, job: dict[str, Any]) -> list[dict[str, str]]:
        text = self.call("GET", f"/v1/jobs/{job['id']}/artifacts/predictions.csv").text
        return list(csv.DictReader(io.StringIO(text)))

    def import_weights(self, model: str, weights: Path, classes: list[str], **fields: str) -> dict[str, str]:
        """Returns the arithmetic that Microtome chose to serve them with."""
        files = {"file": (weights.name, weights.read_bytes())}
        form = {"classes": json.dumps(classes), **fields}
        self.call("POST", f"/v1/models/{model}/versions", files=files, data=form)
        arithmetic: dict[str, str] = self.call("GET", f"/v1/models/{model}").json()["arithmetic"]
        return arithmetic

    def contender(
        self,
        model: str,
        settings: str,
        workload: Workload,
        encode: Callable[[Any], dict[str, Any]],
        tolerance: float,
        route: str = "/v1/models/{}/predict",
    ) -> Contender:
        def probabilities(answer: Any) -> list[float]:
            if "outputs" in answer:  # in the order of the classes' names
                return [answer["outputs"][0]["data"][sorted(workload.classes).index(name)] for name in workload.classes]
            return [answer["predictions"][0]["probabilities"][name] for name in workload.classes]

        url = self.server.url + route.format(model)
        requests = [httpx.Request("POST", url, **encode(item)) for item in workload.inputs]
        for request in requests:
            request.headers["Authorization"] = self.client.headers["Authorization"]
        return Contender(NAME, settings, Endpoint(self.server, workload, requests, probabilities, tolerance).measure)


@contextmanager
def start(**settings: str) -> Iterator[Microtome]:
    """Serves from an empty data folder."""
    port, key = free_port(), secrets.token_urlsafe(32)
    environment = {
        f"MICROTOME_{name.upper()}": value for name, value in {"api_key": key, "data_dir": "data", **settings}.items()
    }
    command = [COMMAND, "serve", "--port", str(port)]
    with (
        serve(NAME, command, environment, port, "/readyz") as server,
        httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {key}"}, timeout=PATIENCE_S) as client,
    ):
        yield Microtome(server, client)
