import re
import shutil

from tests.programs import program
from tests.samples import RECORD, clinic, tile, tiles, to_csv, zipped
from tests.service.conftest import PATIENT, QUICK
from tests.service.server import COMMAND, Server

MARK, NUMBER = "Zebediah", "173.0419"


def test_a_full_run_stays_on_loopback_and_logs_no_patients_value(server, tissue, tmp_path):
    shutil.copytree(server.data / "store" / "backbones", tmp_path / "data" / "store" / "backbones")
    tracing = [
        program("strace"),
        "-DD",
        "-f",
        "-qq",
        "--seccomp-bpf",
        "-e",
        "trace=bind,connect",
        "-o",
        tmp_path / "calls",
    ]
    rows = [row | {"id": MARK + row["id"], "Pain": row["Pain"].replace("Mild", MARK)} for row in clinic()]
    rows[0]["Glucose"] = NUMBER
    with Server(tmp_path, [*tracing, COMMAND]) as traced:
        table = traced.dataset(rows, f"{MARK}.csv")
        traced.run("train", dataset=table, model="m", label="Outcome")
        for kind in ("clean", "select", "reduce"):
            traced.run(kind, dataset=table, label="Outcome")
        for kind in ("predict", "evaluate"):
            traced.run(kind, dataset=table, model="m")
        images = traced.dataset(
            zipped({name.replace(".png", f"{MARK}.png"): each for name, each in tiles().items()}), "t.zip"
        )
        traced.run("train", dataset=images, model="tissue", **PATIENT)
        assert traced.post("/v1/models/tissue/explain", files={"file": (MARK, tile("tumour", 1))}).status_code == 200
        assert (
            traced.post("/v1/models/m/explain", json={"records": [RECORD | {"Glucose": float(NUMBER)}]}).status_code
            == 200
        )
        refused = [
            traced.predict("m", RECORD | {"Age": MARK}),
            traced.upload(to_csv(rows) + f"{MARK},1,2,3,4,5,6,7,8\n".encode(), f"{MARK}.csv"),
            traced.post("/v1/jobs/train", json={"dataset": table, "model": "x", **QUICK, "positive": MARK}),
            traced.post(f"/v1/models/{MARK}/predict?{MARK}", content=MARK),
            traced.post("/hl7/m", content=f"MSH|^~\\&|{MARK}"),
        ]
        assert all(each.is_client_error for each in refused)
        seen = traced.get("/metrics").text + traced.get("/v1/audit").text
    assert not re.search(f"{MARK}|{NUMBER}", seen + traced.log + traced.output, re.IGNORECASE)
    addresses = re.findall(r'(bind|connect)\(\d+, \{sa_family=AF_INET.*?"(.*?)"', (tmp_path / "calls").read_text())
    assert set(addresses) - {("bind", "::1")} == {("bind", "127.0.0.1"), ("connect", "127.0.0.1")}
