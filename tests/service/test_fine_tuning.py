import io
import signal
import zipfile

from tests.programs import until
from tests.samples import tile, tiles, zipped
from tests.service.conftest import PATIENT
from tests.service.server import Server


def request(server, method, epochs=3):
    classifier = {"method": method, "backbone": "resnet18.a1_in1k", "fine_tune": True, "epochs": epochs}
    dataset = server.dataset(zipped(tiles(12, 2)), "tiles.zip")
    return {"dataset": dataset, "model": f"tuned-{method}", "classifier": classifier, "folds": 2, **PATIENT}


def networks(server, ref):
    archive = zipfile.ZipFile(io.BytesIO(server.get(f"/v1/models/{ref}/checkpoint").content))
    return [archive.read(name) for name in archive.namelist() if ".weights." in name]


def test_two_whole_networks_learn_together_and_resume_after_a_kill(tmp_path):
    with Server(tmp_path) as server:
        id = server.submit("train", **(asked := request(server, "dml")))
        resumable = server.data / "store" / "jobs" / id / "resumable"
        saved = until(lambda: [file.parent for file in resumable.glob("*/epoch-2.*")], 200)[0]
        server.stop(signal.SIGKILL)
        server.start()
        while server.job(id, wait=0.05)["state"] != "succeeded":
            assert server.job(id)["error"] is None
            assert not (saved / "epoch-1.safetensors").exists(), "it began again"
        until(lambda: not resumable.exists())

        resumed, undisturbed = server.job(id)["result"], server.run("train", **asked)["result"]
        assert resumed["metrics"] == undisturbed["metrics"]
        assert resumed["metrics"]["accuracy"] > 0.85
        first, second = networks(server, "tuned-dml@1")
        assert first != second
        assert [first, second] == networks(server, "tuned-dml@2")
        assert server.get("/v1/models/tuned-dml").json()["arithmetic"]["precision"] == "f32"
        assert server.answer("tuned-dml", tile("tumour", 999))["label"] == "tumour"


def test_a_plain_network_is_fine_tuned(server):
    result = server.run("train", **request(server, "resnet50", epochs=1))["result"]
    assert (result["validation"]["groups"], len(networks(server, result["model"]))) == (12, 1)
    assert result["metrics"]["accuracy"] > 0.85
    assert server.answer(result["model"], tile("normal", 999))["label"] == "normal"
