"""Makes this release's data folder, from made-up data and a tiny untrained backbone: `python -m tests.stored.make`."""

import json
import subprocess
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

import timm
import torch
from safetensors.torch import save_file

from tests.samples import RECORD, clinic, tile, tiles, zipped
from tests.service.conftest import PATIENT
from tests.service.records import MAPPING
from tests.service.server import COMMAND, Server

BACKBONE = "lcnet_035.tiny"
TABLE_MODELS = {
    **{
        name: {"classifier": {"method": name}}
        for name in ("auto", "logistic", "svm", "p-svm", "mmsm-svm", "kcb-svm", "boosting", "ann")
    },
    "steps": {"classifier": {"method": "logistic"}, "clean": {}, "select": {"keep": 3}, "reduce": {"components": 2}},
}


def main(folder):
    torch.manual_seed(0)
    weights = timm.create_model(BACKBONE.partition(".")[0]).state_dict()
    few_values = {
        name: (each.sign() * each.std() * (each.abs() > 2 * each.std()) * 4) if each.ndim > 1 else each
        for name, each in weights.items()
    }
    save_file(few_values, folder / f"{BACKBONE}.safetensors")  # so that the archive is small
    with Server(folder, backbones_dir=folder) as server:
        table, images = server.dataset(clinic(80)), server.dataset(zipped(tiles(8, 2)), "tiles.zip")
        for name, fields in TABLE_MODELS.items():
            server.run("train", dataset=table, model=name, label="Outcome", folds=2, **fields)
        for name in ("dml", "resnet50"):
            server.run(
                "train",
                dataset=images,
                model=name,
                classifier={"method": name, "backbone": BACKBONE},
                folds=2,
                **PATIENT,
            )
        server.run(
            "train",
            dataset=images,
            model="pixels",
            reduce={"over": "images", "size": 8, "components": 3},
            folds=2,
            **PATIENT,
        )
        server.run("reduce", dataset=table, label="Outcome", model="lda", method="lda")
        server.put("/v1/models/auto/mapping", json=MAPPING).raise_for_status()
        expected = {
            "key": server.key("predict"),
            "derived": server.run("clean", dataset=table, label="Outcome")["id"],
            "images": images,
            "records": {name: server.answer(name, RECORD)["probabilities"] for name in TABLE_MODELS},
            "pictures": {
                name: server.answer(name, tile("tumour", 1))["probabilities"] for name in ("dml", "resnet50", "pixels")
            },
            "lda": server.post("/v1/models/lda/transform", json={"records": [RECORD]}).json()["results"][0]["values"],
        }
        subprocess.run([COMMAND, "backup", folder / "backup", "--data-dir", server.data], check=True)
    with zipfile.ZipFile(
        Path(__file__).with_name(f"{version('microtome').rpartition('.')[0]}.zip"), "w", zipfile.ZIP_LZMA
    ) as archive:
        archive.writestr("expected.json", json.dumps(expected))
        for file in filter(Path.is_file, (folder / "backup").rglob("*")):
            archive.write(file, "data" / file.relative_to(folder / "backup"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
