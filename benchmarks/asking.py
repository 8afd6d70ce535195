"""Every way to ask, from one client, against parsing the same bytes and calling scikit-learn or torch with no HTTP."""

import io
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import hl7
import httpx
import joblib
import numpy as np
import orjson
import polars as pl
from PIL import Image
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks import generated, microtome, wrk
from benchmarks.gaps import Gap, findings, seconds
from benchmarks.microtome import COMMAND, Microtome
from benchmarks.report import Findings

COLUMNS = [*(f"lab_{place}" for place in range(generated.MEASUREMENTS)), "age"]
TABLE = {"label": "outcome", "ignore": ["ward"]}
MASKED_ROWS = 500  # for each record, as SHAP's permutation explainer takes by default
MODELS, JOBS = 200, 10_000
LOCAL = "urn:lab"
SCRIPT = (
    "import sys, joblib, polars as pl; model, columns = joblib.load(sys.argv[1]);"
    "pl.DataFrame(model.predict_proba(pl.read_csv(sys.argv[2])[columns].to_numpy())).write_csv(sys.argv[3])"
)


def latency(service: Microtome, *paths: str, headers: dict[str, str] | None = None, **body: Any) -> float:
    sent = {"Authorization": service.client.headers["Authorization"], **(headers or {})}
    requests = [httpx.Request("POST", service.server.url + path, headers=sent, **body) for path in paths]
    for request in requests:
        request.read()
        service.client.send(request).raise_for_status()
    return wrk.load(requests, 1, 2).latency_ms / 1000


class Tables:
    def __init__(self, service: Microtome, folder: Path) -> None:
        self.service, self.folder, self.rows = service, folder, pl.read_csv(generated.table(20_000))
        self.dataset = service.upload("t.csv", (training := self.rows.tail(2000)).write_csv().encode())
        service.train(dataset=self.dataset, model="svm", classifier={"method": "svm", "C": 2, "gamma": 0.03}, **TABLE)
        service.finish("reduce", dataset=self.dataset, model="pca", components=5, **TABLE)
        x, svm = training[COLUMNS].to_numpy(), CalibratedClassifierCV(SVC(C=2, gamma=0.03), ensemble=False)
        self.svm = make_pipeline(StandardScaler(), svm).fit(x, training["outcome"])
        self.pca = make_pipeline(StandardScaler(), PCA(5)).fit(x)
        joblib.dump((self.svm, COLUMNS), folder / "svm")

    def _gap(self, work: str, size: str, path: str, read: Callable[[], Any], answer: Any = None, **body: Any) -> Gap:
        answer = answer or self.svm.predict_proba
        floor = seconds(lambda: orjson.dumps(answer(np.asarray(read())).tolist()))
        return Gap(work, size, "Parsing, scikit-learn", latency(self.service, path, **body), floor)

    def plain(self, count: int) -> Iterator[Gap]:
        rows, size, predict = self.rows.head(count)[COLUMNS], f"{count:,} row(s)", "/v1/models/svm/predict"
        records, text, x = orjson.dumps({"records": rows.to_dicts()}), rows.write_csv().encode(), rows.to_numpy()
        as_json: dict[str, Any] = {"content": records, "headers": {"Content-Type": "application/json"}}

        def read_json() -> list[list[float]]:
            return [list(record.values()) for record in orjson.loads(records)["records"]]

        yield self._gap("JSON", size, predict, read_json, **as_json)
        yield self._gap("`transform`", size, "/v1/models/pca/transform", read_json, self.pca.transform, **as_json)
        yield self._gap(
            "CSV", size, predict, partial(pl.read_csv, text), content=text, headers={"Content-Type": "text/csv"}
        )
        yield self._gap("Multipart CSV", size, predict, partial(pl.read_csv, text), files={"file": ("t.csv", text)})
        tensor, infer = {"name": "input", "datatype": "FP64", "shape": x.shape}, "/v2/models/svm/infer"
        body = orjson.dumps({"inputs": [tensor | {"data": x.ravel().tolist()}]})
        yield self._gap(
            "V2", size, infer, lambda: np.reshape(orjson.loads(body)["inputs"][0]["data"], x.shape), content=body
        )
        head = orjson.dumps(
            {
                "inputs": [tensor | {"parameters": {"binary_data_size": x.nbytes}}],
                "parameters": {"binary_data_output": True},
            }
        )
        length = {"Inference-Header-Content-Length": str(len(head))}
        yield self._gap("V2, binary", size, infer, lambda: x, content=head + x.tobytes(), headers=length)
        few = rows.head(20)
        masked, request = np.repeat(few.to_numpy(), MASKED_ROWS, axis=0), {"records": few.to_dicts()}
        yield self._gap("`explain`", f"{len(few)} row(s)", "/v1/models/svm/explain", lambda: masked, json=request)

    def clinical(self, count: int) -> Iterator[Gap]:
        """A chart of so many results for each column."""
        columns = {name: {"codes": [{"system": LOCAL, "code": name}], "unit": "mg/dL"} for name in COLUMNS[:-1]}
        mapping = {"outcome": {"class": "yes", "text": "Outcome"}, "columns": columns | {"age": {"patient": "age"}}}
        self.service.call("PUT", "/v1/models/svm/mapping", json=mapping)
        days = (np.datetime64("2024-06-01") - np.arange(count)).astype(str)
        results = [
            (name, row[name], day)
            for row, day in zip(self.rows.head(count).to_dicts(), days, strict=True)
            for name in columns
        ]
        observations = [
            {
                "resourceType": "Observation",
                "status": "final",
                "subject": {"reference": "Patient/p"},
                "code": {"coding": [{"system": LOCAL, "code": name}]},
                "effectiveDateTime": day,
                "valueQuantity": {"value": value, "code": "mg/dL"},
            }
            for name, value, day in results
        ]
        patient = {"resourceType": "Patient", "id": "p", "birthDate": "1960-01-01"}
        bundle = {
            "resourceType": "Bundle",
            "type": "collection",
            "entry": [{"resource": each} for each in (patient, *observations)],
        }
        segments = [
            "MSH|^~\\&|LAB|WARD|MT|H|20240602||ORU^R01|1|P|2.5.1",
            "PID|1||p||Test||19600101|F",
            "OBR|1|9||PANEL",
        ]
        segments += [
            f"OBX|1|NM|{name}^^L||{value}|mg/dL|||||F|||{day.replace('-', '')}" for name, value, day in results
        ]
        hook = {"hook": "patient-view", "context": {"patientId": "p"}, "prefetch": {"all": bundle}}
        one = self.rows.head(1)[COLUMNS].to_numpy()
        for work, path, body, parse, rows in (
            ("FHIR", "/fhir/RiskAssessment/$predict?model=svm&", orjson.dumps(bundle), orjson.loads, 1),
            ("CDS Hooks", "/cds-services/svm?", orjson.dumps(hook), orjson.loads, MASKED_ROWS),
            ("HL7 v2", "/hl7/svm?", "\r".join(segments).encode(), hl7.parse, 1),
        ):

            def read(body: bytes = body, parse: Any = parse, rows: int = rows) -> Any:
                parse(body)
                return one.repeat(rows, axis=0)

            yield self._gap(work, f"{len(results):,} results", f"{path}as_of=2024-06-02", read, content=body)

    def command(self, count: int) -> Gap:
        run, file = partial(subprocess.run, check=True, capture_output=True, cwd=self.folder), generated.table(count)
        key = self.service.client.headers["Authorization"].split()[1]
        variables = {"MICROTOME_URL": self.service.server.url, "MICROTOME_API_KEY": key}
        ours = seconds(lambda: run([COMMAND, "predict", file, "--model", "svm", "--out", "out"], env=variables))
        theirs = seconds(lambda: run([sys.executable, "-c", SCRIPT, "svm", file, "out.csv"]))
        return Gap("`microtome predict`", f"{count:,} rows", "A scikit-learn script", ours, theirs)

    def many_models(self) -> Iterator[Gap]:
        checkpoint, body = (
            self.service.call("GET", "/v1/models/svm/checkpoint").content,
            {"records": self.rows.head(1).to_dicts()},
        )
        paths, firsts = [f"/v1/models/m{number}/predict" for number in range(MODELS)], []
        for number, path in enumerate(paths):
            self.service.call("POST", f"/v1/models/m{number}/versions", files={"file": checkpoint})
            firsts.append(self.service.call("POST", path, json=body).elapsed.total_seconds())
        one = self.rows.head(1)[COLUMNS].to_numpy()
        loaded = seconds(lambda: joblib.load(self.folder / "svm")[0].predict_proba(one))
        yield Gap("A model's first answer", "1 row", "`joblib.load`, scikit-learn", float(np.median(firsts)), loaded)
        ours, alone = (latency(self.service, *each, json=body) for each in (paths, paths[:1]))
        yield Gap(f"JSON, to {MODELS} models in turn", "1 row", "To one model", ours, alone)

    def many_jobs(self) -> Iterator[Gap]:
        """Copies of the training job, put straight into the catalog."""
        with closing(sqlite3.connect(self.folder / "data" / "catalog.sqlite", timeout=30)) as db:
            names = ", ".join(
                f'"{row[1]}"' for row in db.execute("PRAGMA table_info(jobs)") if row[1] not in ("id", "position")
            )
            copy = f"INSERT INTO jobs (id, {names}) SELECT ?, {names} FROM jobs WHERE kind = 'train' LIMIT 1"
            with db:
                db.executemany(copy, ([str(number)] for number in range(JOBS)))

            def listed(most: int) -> None:
                query = {"limit": min(most, 1000)}
                for _ in range(0, most, 1000):
                    page = self.service.call("GET", "/v1/jobs", params=query).content
                    query["cursor"] = orjson.loads(page[page.rindex(b":") + 1 : -1])

            def read(most: int) -> None:
                for row in db.execute(
                    "SELECT request, result FROM jobs WHERE kind = 'train' ORDER BY position DESC LIMIT ?", [most]
                ):
                    orjson.dumps(list(map(orjson.loads, row)))

            for most in (100, JOBS):
                times = (seconds(partial(work, most)) for work in (listed, read))
                yield Gap("Listing jobs", f"{most:,} of {JOBS:,}", "`sqlite3`, JSON in and out", *times)

    def after_a_start(self) -> Gap:
        began, file = time.perf_counter(), generated.table(1)
        with microtome.start(data_dir=str(self.folder / "data")) as service:
            service.call("POST", "/v1/models/svm/predict", json={"records": self.rows.head(1).to_dicts()})
            ours = time.perf_counter() - began
        theirs = seconds(
            lambda: subprocess.run([sys.executable, "-c", SCRIPT, "svm", file, "out.csv"], check=True, cwd=self.folder)
        )
        return Gap("From `serve` to the first answer", "1 row", "A scikit-learn script", ours, theirs)


def images(service: Microtome) -> Iterator[Gap]:
    import torch
    from torchvision.models import resnet50
    from torchvision.transforms.functional import to_tensor

    service.train(dataset=service.upload("t.zip", service.call("GET", "/v1/samples/tiles.zip").content), model="tiles")
    network = torch.nn.Sequential(*list(resnet50().children())[:7]).eval()  # as deep as the default backbone is read
    for side in (96, 960):
        Image.effect_noise((side, side), 40).convert("RGB").save(file := io.BytesIO(), "PNG")

        def eager(file: io.BytesIO = file) -> None:
            with torch.inference_mode():
                network(to_tensor(Image.open(file))[None])

        floor, content = seconds(eager), file.getvalue()
        for work, action, body in (
            ("An image", "predict", {"content": content}),
            ("An image, multipart", "predict", {"files": {"file": ("i.png", content)}}),
            ("An image, explained", "explain", {"content": content}),
        ):
            yield Gap(
                work,
                f"{side} pixels square",
                "Pillow, eager torch",
                latency(service, f"/v1/models/tiles/{action}", **body),
                floor,
            )


def run() -> Findings:
    with TemporaryDirectory() as folder:
        with microtome.start(data_dir=f"{folder}/data") as service:
            tables = Tables(service, Path(folder))
            gaps = [*tables.plain(1), *tables.plain(10_000), *tables.clinical(1), *tables.clinical(100)]
            gaps += [
                tables.command(100),
                tables.command(200_000),
                *images(service),
                *tables.many_models(),
                *tables.many_jobs(),
            ]
        return findings("Requests", [*gaps, tables.after_a_start()])
