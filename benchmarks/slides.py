"""A `predict` job on a slide of 40,000 by 40,000 pixels, all tissue, made by tiling Kather's tiles."""

import time
import zipfile
from collections.abc import Iterator
from itertools import product
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from PIL import Image
from upath import UPath

from benchmarks import floor, microtome
from benchmarks.pathology import KATHER_MICRONS, kather
from benchmarks.paths import CACHE, KATHER
from benchmarks.peers.settings import CORES
from benchmarks.report import Findings, Target
from models.checkpoint import load

SIDE = 40_000
PATTERN = 4096
TILE = 256
SLIDE = CACHE / "slides" / "tiled.tiff"
ENGINE_SECONDS = 15


def make_slide(files: list[str]) -> None:
    with zipfile.ZipFile(KATHER) as source:
        chosen = np.random.default_rng(0).choice(files, 28 * 28)
        tiles = np.array([Image.open(source.open(file)) for file in chosen]).reshape(28, 28, 150, 150, 3)
    pattern = Image.fromarray(tiles.swapaxes(1, 2).reshape(4200, 4200, 3)[:PATTERN, :PATTERN])

    def level(step: int) -> Iterator[np.ndarray]:
        pixels = np.asarray(pattern.reduce(step))
        for top, left in product(range(0, SIDE // step, TILE), repeat=2):
            yield np.ascontiguousarray(pixels[top % len(pixels) :, left % len(pixels) :][:TILE, :TILE])

    SLIDE.parent.mkdir(exist_ok=True)
    with tifffile.TiffWriter(partial := SLIDE.with_suffix(".partial"), bigtiff=True) as tiff:
        for step in (1, 4, 16):
            tiff.write(
                level(step),
                shape=(SIDE // step, SIDE // step, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                compressionargs={"level": 80},
                subfiletype=int(step > 1),
                resolution=(1e4 / KATHER_MICRONS / step,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )
    partial.rename(SLIDE)


def engine_rate(checkpoint: bytes) -> float:
    with TemporaryDirectory() as folder:
        (file := UPath(folder, "checkpoint.zip")).write_bytes(checkpoint)
        intake = load(file).pipeline.intake
        engine = intake.start(UPath(folder), CORES).engine
        return floor.measure(engine, list(intake.probe_images), 2 * CORES, ENGINE_SECONDS).rate


def run() -> Findings:
    content, rows = kather()
    if not SLIDE.exists():
        make_slide([row["file"] for row in rows])
    with microtome.start() as service:
        dataset = service.upload("kather.zip", content, microns_per_pixel=str(KATHER_MICRONS))
        service.train(dataset=dataset, model="kather", folds=2)
        checkpoint = service.call("GET", "/v1/models/kather/checkpoint").content
        with SLIDE.open("rb") as file:
            request = {"dataset": service.upload(SLIDE.name, file), "model": "kather"}
        rates, started = [engine_rate(checkpoint)], time.perf_counter()
        job, memory = service.watch("predict", **request)
        seconds, tiles = time.perf_counter() - started, job["result"]["tiles"]
        engine = np.mean([*rates, engine_rate(checkpoint)])
    section = (
        f"## A {SIDE:,} by {SIDE:,} slide, made by tiling\n\nThe whole job, with its heat map and regions, took "
        f"{seconds:.0f} s for {tiles:,} tiles: {tiles / seconds:.0f} a second. The engine alone does {engine:.0f}."
    )
    return Findings(
        [section],
        [
            Target(
                "Slide tiles per second, against the engine alone", tiles / seconds / engine, "at least", 0.8, "{:.0%}"
            ),
            Target("Slide job, the largest process", memory / 1e9, "at most", 2, "{:.2f} GB"),
        ],
    )
