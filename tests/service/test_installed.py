"""The wheel, installed outside the checkout, from real data to served models."""

import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.programs import until
from tests.service.server import Server

PATIENT = {"Pregnancies": 6, "Glucose": 178, "BloodPressure": 72, "SkinThickness": 35, "Insulin": 0, "BMI": 38.6}
PATIENT |= {"DiabetesPedigreeFunction": 0.627, "Age": 50}


def install(folder):
    """A new environment with the wheel in it, which borrows only the dependencies from this one."""
    venv.create(folder)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    pip, project = [sys.executable, "-m", "pip", "--quiet"], Path(__file__).parents[2]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, project], check=True)
    subprocess.run([*pip, "--python", folder, "install", "--no-deps", *folder.glob("*.whl")], check=True)
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "microtome"


def test_from_real_data_to_predictions_through_a_kill(tmp_path, real_data):
    for stranger in ("app.py", "workers.py", "models/__init__.py"):
        (tmp_path / stranger).parent.mkdir(exist_ok=True)
        (tmp_path / stranger).write_text("raise SystemExit('imported from the current folder')")
    with Server(tmp_path, [install(tmp_path / "environment")]) as server:
        table = server.dataset((real_data / "tables" / "diabetes.csv").read_bytes())
        result = server.run("train", dataset=table, label="Outcome", model="diabetes", missing={"Insulin": [0]})[
            "result"
        ]
        assert 0.8 < result["metrics"]["roc_auc"] < 0.86
        answer = server.answer("diabetes", PATIENT)
        assert answer["label"] == "1"

        images = server.dataset((real_data / "images" / "breakhis-100x.zip").read_bytes(), "breakhis.zip")
        id = server.submit("train", dataset=images, model="breast")
        until(lambda: server.job(id)["progress"]["fraction"] > 0.2, 200)
        server.stop(signal.SIGKILL)
        server.start()
        result = server.job(id, wait=280)["result"]
        assert (result["validation"]["split"], result["validation"]["groups"]) == ("group", 24)
        assert 0.65 < result["metrics"]["roc_auc"] < 0.92  # a split by image would score 0.99
        assert server.answer("diabetes", PATIENT) == answer
        for file in (real_data / "images" / "png").iterdir():
            assert ("malignant" if "_M_" in file.name else "benign") in server.answer("breast", file.read_bytes())[
                "plausible"
            ]
        assert {server.get(file).status_code for file in ("/docs/static/swagger-ui.css", "/", "/console/main.js")} == {
            200
        }
