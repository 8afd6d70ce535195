"""Where the benchmarks find their inputs and keep what they make."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("MICROTOME_TEST_DATA", ROOT.parent / "shared" / "data"))
KATHER = DATA / "images" / "kather-2016.zip"
BREAKHIS = DATA / "images" / "breakhis-100x.zip"
BCSS = DATA / "images" / "bcss"
PNGS = DATA / "images" / "png"

CACHE = ROOT / "benchmarks" / ".cache"
SVM = CACHE / "breast-cancer-svm.joblib"
RESNET = CACHE / "kather-resnet50.safetensors"
CHECKPOINT = CACHE / "engine" / "checkpoint.zip"
