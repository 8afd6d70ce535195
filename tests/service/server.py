"""A real `microtome serve`, and a client for it."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import psutil

from tests.programs import settings_as_environment, until
from tests.samples import to_csv

KEY = "the-admin-key-of-the-tests"
COMMAND = Path(sys.executable).with_name("microtome")


def problem(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


def alive(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if is_alive(process)]


class Server(httpx.Client):
    def __init__(self, folder, command=(COMMAND,), verb="serve", verify=True, **settings):
        super().__init__(headers={"Authorization": f"Bearer {KEY}"}, timeout=300, trust_env=False, verify=verify)
        folder.mkdir(exist_ok=True)
        self.folder, self.data, self._arguments = folder, folder / "data", [*command, verb]
        self.settings = {"api_key": KEY, "cluster_workers": 2, "port": 0, "data_dir": self.data} | settings
        self.start()

    def start(self, ready=True):
        environment = settings_as_environment(self.settings)
        with (self.folder / "out").open("w") as out, (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self._arguments, cwd=self.folder, env=environment, stdout=out, stderr=log)
        self.base_url = until(lambda: re.search(r"https?://[\d.:]+", self.output) or self._check_alive())[0]
        until(lambda: self.get("/readyz" if ready else "/healthz").status_code == 200)

    def _check_alive(self):
        assert self.process.poll() is None, self.log

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(30)

    def __exit__(self, *error):
        self.stop()
        super().__exit__(*error)

    def __enter__(self):
        return self

    @property
    def output(self):
        return (self.folder / "out").read_text()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def upload(self, content, name="table.csv", **fields):
        content = to_csv(content) if isinstance(content, list) else content
        return self.post("/v1/datasets", files={"file": (name, content)}, data=fields)

    def dataset(self, content, name="table.csv", **fields):
        response = self.upload(content, name, **fields)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def submit(self, kind, **request):
        response = self.post(f"/v1/jobs/{kind}", json=request)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def job(self, id, wait=0):
        return self.get(f"/v1/jobs/{id}", params={"wait": wait}).json()

    def run(self, kind, **request):
        job = self.job(self.submit(kind, **request), wait=280)
        assert job["state"] == "succeeded", (job["error"], self.log[-3000:])
        return job

    def artifact(self, job, name):
        return self.get(f"/v1/jobs/{job['id']}/artifacts/{name}").raise_for_status().text

    def predict(self, ref, *records):
        return self.post(f"/v1/models/{ref}/predict", json={"records": records})

    def answer(self, ref, item):
        is_image = isinstance(item, bytes)
        response = self.post(f"/v1/models/{ref}/predict", content=item) if is_image else self.predict(ref, item)
        assert response.status_code == 200, response.text
        return response.json()["predictions"][0]

    def key(self, role):
        return {"Authorization": f"Bearer {self.post('/v1/keys', json={'role': role}).json()['key']}"}
