"""A hospital, a lab and an analyst, who check their answers.

    MICROTOME_API_KEY=... locust --host http://127.0.0.1:8000 --users 25

It needs a `write` key, and adds models whose names start with `load-`. 25 users send about 210 requests a second.
"""

import csv
import io
import os
import random
import zipfile

from locust import FastHttpUser, HttpUser, constant, constant_throughput, events, task
from requests import Session

AUTHORIZATION = {"Authorization": f"Bearer {os.environ.get('MICROTOME_API_KEY')}"}
QUICK = {"label": "diagnosis", "classifier": {"method": "logistic", "C": 1}}


class Known:
    """The samples, and what the idle service said of each."""

    table: bytes
    records: list
    images: list


@events.init.add_listener
def prepare(environment, **_):
    session = Session()
    session.headers.update(AUTHORIZATION)

    def call(method, path, **arguments):
        (response := session.request(method, f"{environment.host}/v1/{path}", **arguments)).raise_for_status()
        return response

    def trained(model, sample, **request):
        content = call("GET", f"samples/{sample}").content
        if not session.get(f"{environment.host}/v1/models/{model}").ok:
            dataset = call("POST", "datasets", files={"file": (sample, content)}).json()["id"]
            job = call("POST", "jobs/train", json={"dataset": dataset, "model": model, **request}).json()
            call("GET", f"jobs/{job['id']}?wait=600")
        return content

    Known.table = trained("load-table", "breast-cancer.csv", label="diagnosis")
    rows = list(csv.DictReader(io.StringIO(Known.table.decode())))
    records = [{name: float(value) for name, value in row.items() if name != "diagnosis"} for row in rows]
    answers = call("POST", "models/load-table/predict", json={"records": records}).json()["predictions"]
    Known.records = list(zip(records, answers, strict=True))
    with zipfile.ZipFile(io.BytesIO(trained("load-images", "tiles.zip"))) as tiles:
        images = [tiles.read(name) for name in tiles.namelist()[:16]]
    Known.images = [
        (each, call("POST", "models/load-images/predict", data=each).json()["predictions"][0]) for each in images
    ]


def check(response, expected):
    if response.status_code != 200:
        return
    answers = response.json()["predictions"]
    gaps = (
        abs(answer["probabilities"][name] - share)
        for answer, known in zip(answers, expected, strict=False)
        for name, share in known["probabilities"].items()
    )
    if len(answers) != len(expected) or max(gaps) > 1e-4:
        response.failure("not the answer that the idle service gave")


class Hospital(FastHttpUser):
    weight, wait_time = 20, constant_throughput(10)

    def post(self, route, count, name):
        records, answers = zip(*random.sample(Known.records, count), strict=True)
        url, body = f"/v1/models/load-table/{route}", {"records": records}
        with self.client.post(url, json=body, headers=dict(AUTHORIZATION), name=name, catch_response=True) as response:
            check(response, answers)

    @task(97)
    def one_patient(self):
        self.post("predict", 1, "one record")

    @task(2)
    def a_ward(self):
        self.post("predict", 40, "40 records")

    @task(1)
    def a_doctor_asks_why(self):
        self.post("explain", 1, "one record, explained")


class Lab(FastHttpUser):
    weight, wait_time = 4, constant_throughput(2)

    def post(self, route):
        image, answer = random.choice(Known.images)
        url, headers = f"/v1/models/load-images/{route}", AUTHORIZATION | {"Content-Type": "image/png"}
        with self.client.post(
            url, data=image, headers=headers, name=f"image, {route}", catch_response=True
        ) as response:
            check(response, [answer])

    @task(9)
    def scan(self):
        self.post("predict")

    @task(1)
    def look_closer(self):
        self.post("explain")


class Analyst(HttpUser):
    fixed_count, wait_time = 1, constant(2)

    def on_start(self):
        self.client.headers.update(AUTHORIZATION)

    def finish(self, kind, holds, **request):
        job = self.client.post(f"/v1/jobs/{kind}", json=request).json()
        with self.client.get(
            f"/v1/jobs/{job['id']}?wait=120", name=f"{kind}, to its end", catch_response=True
        ) as response:
            if not ((result := response.json().get("result")) and holds(result)):
                response.failure(f"the {kind} job gave no sound result")

    @task
    def study(self):
        dataset = self.client.post("/v1/datasets", files={"file": ("study.csv", Known.table)}).json()["id"]
        self.finish(
            "train", lambda result: result["metrics"]["roc_auc"] > 0.98, dataset=dataset, model="load-study", **QUICK
        )
        self.finish("predict", lambda result: result["rows"] == len(Known.records), dataset=dataset, model="load-table")
        self.client.delete(f"/v1/datasets/{dataset}", name="/v1/datasets/{id}")
