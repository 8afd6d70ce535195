import sqlite3
from contextlib import closing

from tests.samples import RECORD, clinic, to_csv
from tests.service.conftest import QUICK
from tests.service.records import AS_OF, OTHER_OBX, obx, oru
from tests.service.server import Server


def test_it_says_which_key_did_what_to_what_and_holds_no_value(server, mapped):
    made = server.post("/v1/keys", json={"role": "write"}).json()
    own = {"headers": {"Authorization": f"Bearer {made['key']}"}}
    dataset = server.post("/v1/datasets", files={"file": ("marked.csv", to_csv(clinic(60)))}, **own).json()["id"]
    job = server.post("/v1/jobs/train", json={"dataset": dataset, "model": "audited", **QUICK}, **own).json()["id"]
    server.job(job, wait=60)
    for records in ([RECORD], [RECORD | {"Glucose": 177.125}] * 4):
        server.post("/v1/models/audited/predict", json={"records": records}, **own)
    server.get("/v1/models/audited/checkpoint", **own)
    server.get(f"/v1/datasets/{dataset}/data", **own)
    server.get("/v1/jobs", **own)
    for value in (177.125, "<5"):
        server.post(
            "/hl7/mapped", content=oru(obx("2339-0", value, "mg/dL"), *OTHER_OBX), params={"as_of": AS_OF}, **own
        )

    response = server.get("/v1/audit", params={"key": made["id"]})
    entries = response.json()["items"]
    assert sum(each["count"] or 0 for each in entries if (each["model"], each["version"]) == ("audited", 1)) == 5
    assert {tuple(each[name] for name in ("action", "status", "dataset", "model", "version")) for each in entries} == {
        ("POST /v1/datasets", 201, dataset, None, None),
        ("POST /v1/jobs/train", 202, dataset, None, None),
        ("job succeeded", None, None, None, None),
        ("job succeeded", None, dataset, None, None),
        ("version added", None, dataset, "audited", 1),
        ("POST /v1/models/{ref}/predict", 200, None, "audited", 1),
        ("GET /v1/models/{ref}/checkpoint", 403, None, None, None),
        ("GET /v1/datasets/{id}/data", 200, dataset, None, None),
        ("POST /hl7/{ref}", 200, None, "mapped", 1),
        ("POST /hl7/{ref}", 422, None, "mapped", 1),
    }
    assert not any(mark in response.text + server.log for mark in ("177.125", "marked.csv", "19620602"))


def test_it_outlives_a_restart_until_its_retention_is_over(tmp_path):
    with Server(tmp_path, cluster_workers="1", audit_days="30") as server:
        first, second = (server.post("/v1/keys", json={"role": "predict"}).json()["id"] for _ in range(2))
        server.stop()
        with closing(sqlite3.connect(server.data / "catalog.sqlite")) as db, db:
            db.execute("UPDATE audit SET created_at = created_at - 31 * 86400 WHERE target = ?", [first])
        server.start()
        assert [each["target"] for each in server.get("/v1/audit").json()["items"]] == [second]
