"""A Synthea Bundle through FHIR and CDS Hooks, against the time of only parsing it."""

import json
import statistics
import timeit
from typing import Any

import httpx
import orjson

from benchmarks import clinical, microtome, wrk
from benchmarks.paths import DATA
from benchmarks.report import Findings, Target, table

BUNDLE = DATA / "records" / "synthea-Patria_Schimmel.json"
MEASURED = {
    "totChol": ("2093-3", "mg/dL"),
    "sysBP": ("8480-6", "mm[Hg]"),
    "diaBP": ("8462-4", "mm[Hg]"),
    "BMI": ("39156-5", "kg/m2"),
    "glucose": ("2339-0", "mg/dL"),
}
ALLOWANCE_MS = 2


def save_mapping(service: microtome.Microtome) -> None:
    columns: dict[str, Any] = {
        each["name"]: {"missing": True} for each in service.call("GET", "/v1/models/chd").json()["columns"]
    }
    columns |= {name: {"loinc": [code], "unit": unit} for name, (code, unit) in MEASURED.items()}
    columns |= {"age": {"patient": "age"}, "male": {"patient": "sex", "values": {"male": 1, "female": 0}}}
    service.call(
        "PUT", "/v1/models/chd/mapping", json={"outcome": {"class": "1", "text": "Heart disease"}, "columns": columns}
    )


def run() -> Findings:
    content = BUNDLE.read_bytes()
    document = json.loads(content)
    hook = {
        "hook": "patient-view",
        "context": {"patientId": document["entry"][0]["resource"]["id"]},
        "prefetch": {"all": document},
    }
    bodies = {
        "/fhir/RiskAssessment/$predict?model=chd": content,
        "/cds-services/chd": json.dumps(hook, indent=2).encode(),
    }
    with microtome.start() as service:
        service.train(dataset=clinical.upload(service, "framingham.csv"), label="TenYearCHD", model="chd")
        save_mapping(service)
        found = []
        for path, body in bodies.items():
            service.call("POST", path, content=body)
            request = httpx.Request("POST", service.server.url + path, content=body, headers=service.client.headers)
            found.append(wrk.load([request], 1, 3).latency_ms)
    standard, fastest = (
        1000 * statistics.median(timeit.repeat(lambda parse=parse: parse(content), number=1, repeat=200))
        for parse in (json.loads, orjson.loads)
    )
    names = ["FHIR `$predict`", "CDS Hooks, with contributions", "Only `json.loads`", "Only `orjson.loads`"]
    rows = [[name, f"{each:.2f}"] for name, each in zip(names, [*found, standard, fastest], strict=True)]
    return Findings(
        [f"## A Synthea Bundle of {len(content) // 1000} KB, to `auto`\n\n{table(['Work', 'Median, ms'], rows)}"],
        [
            Target(
                "A Bundle, less 2 ms, against parsing it by orjson",
                (found[0] - ALLOWANCE_MS) / fastest,
                "at most",
                3,
                "{:.2f}x",
            )
        ],
    )
