"""Past each stated limit, the answer names it, and no process swells."""

import gzip
import io
import json
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.samples import clinic, npy, tile
from tests.service.conftest import QUICK
from tests.service.records import MAPPING, bundle, obx, oru
from tests.service.server import Server, alive

CAP_MB = 700


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("capped"), worker_memory_mb=CAP_MB, max_upload_mb=20) as server:
        server.run("train", dataset=server.dataset(clinic()), model="m", **QUICK)
        server.put("/v1/models/m/mapping", json=MAPPING).raise_for_status()
        yield server


def vast_png():
    small = tile("normal", 0)
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + small[24:29]
    return small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]


def swelling_zip():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", bytes(1000))
        archive.infolist()[0].file_size = 3 << 30
    return file.getvalue()


def nested_bundle():
    found = bundle()
    for _ in range(50):
        found = bundle(found)
    return json.dumps(found)


UPLOADS = {
    "bytes": ("t.csv", lambda: b"a,b\n" + b"1,2\n" * (6 << 20), "20 MiB"),
    "columns": ("t.csv", lambda: b"\n".join([b",".join([b"1"] * 60_000)] * 3), "50,000"),
    "a line": ("t.csv", lambda: b"a,b\n" + b"1" * (5 << 20), "4 MiB"),
    "gzip": ("t.csv.gz", lambda: gzip.compress(bytes(1 << 24)) * 200, "100 times"),
    "zip": ("t.zip", swelling_zip, "100 times"),
    "pixels": ("t.png", vast_png, "million"),
    "bands": ("t.npy", lambda: npy(np.zeros((2, 2, 5000), "u1")), "4,000"),
}
REQUESTS = {
    "records": ("/v1/models/m/predict", lambda: json.dumps({"records": [{}] * 100_001}), "100,000"),
    "nesting": ("/v1/models/m/predict", lambda: "[" * 1_000_000, "not valid JSON"),
    "a job's nesting": ("/v1/jobs/train", lambda: '{"missing":' + "[" * 1000 + "]" * 1000 + "}", "`missing`"),
    "a job's bytes": ("/v1/jobs/train", lambda: " " * (5 << 20), "4 MiB"),
    "a tensor's shape": (
        "/v2/models/m/infer",
        lambda: json.dumps({"inputs": [{"name": "input", "datatype": "FP64", "shape": [10**9, 5], "data": [1]}]}),
        "shape",
    ),
    "bundles in bundles": ("/fhir/RiskAssessment/$predict?model=m", nested_bundle, "nest"),
    "segments": ("/hl7/m", lambda: oru(*[obx("2339-0", 1)] * 20_001), "20,000"),
}


def check(server, response, cause):
    assert response.is_client_error and cause in response.text, response.text
    for process in [psutil.Process(server.process.pid), *alive(server.children)]:
        assert int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) < CAP_MB << 10


@pytest.mark.parametrize("limit", UPLOADS)
def test_an_upload(capped, limit):
    name, content, cause = UPLOADS[limit]
    check(capped, capped.upload(content(), name), cause)


@pytest.mark.parametrize("limit", REQUESTS)
def test_a_request(capped, limit):
    path, content, cause = REQUESTS[limit]
    check(
        capped,
        capped.post(path, content=content(), headers=dict.fromkeys(("Content-Type", "Accept"), "application/json")),
        cause,
    )
