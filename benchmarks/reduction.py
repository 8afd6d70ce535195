"""The `reduce` job on made-up cubes and large images of the paper's sizes, beside scikit-learn and dask-ml."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import dask.array
import numpy as np
from dask_ml.decomposition import PCA as DaskPCA
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from benchmarks import microtome
from benchmarks.paths import CACHE, PNGS
from benchmarks.peers.settings import CORES
from benchmarks.race import ROUNDS
from benchmarks.report import Findings, Target, table

INPUTS = CACHE / "reduction"
CUBES, SHAPE = 14, (1024, 1280, 60)
IMAGES, SIZE = 100, (2304, 1728)


def tiled(number: int, size: tuple[int, int]) -> np.ndarray:
    pixels = np.asarray(Image.open(sorted(PNGS.iterdir())[number % 8]))
    return np.roll(np.tile(pixels, (4, 4, 1)), 37 * number, axis=1)[: size[1], : size[0]]


def make_inputs() -> None:
    """A cube's bands are smooth mixtures of a tiled image's three colours, plus noise."""
    spectra = 20 * np.exp(-np.square(np.linspace(0, 2, SHAPE[2]) - np.arange(3)[:, None]) * 2).astype(np.float32)
    for number in range(CUBES):
        (file := INPUTS / "cubes" / str(number % 2) / f"{number}.npy").parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(number).integers(200, size=SHAPE, dtype=np.uint16)
        np.save(file, (tiled(number, SHAPE[1::-1]) @ spectra).astype(np.uint16) + noise)
    for number in range(IMAGES):
        (file := INPUTS / "images" / str(number // 10) / f"{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(tiled(number, SIZE)).save(file, quality=90)
    (INPUTS / "made").touch()


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def pixels(file: Path) -> np.ndarray:
    return np.load(file, mmap_mode="r").reshape(-1, SHAPE[2])


def peers(files: list[Path]) -> dict[str, Callable[[], object]]:
    """Each reads the same files and fits in float32, its fastest. Neither they nor Microtome standardise."""

    def in_memory() -> np.ndarray:
        return np.concatenate([pixels(file) for file in files], dtype=np.float32)

    def lazily() -> Any:
        return dask.array.concatenate(
            [dask.array.from_array(pixels(file), (1 << 18, -1), name=False) for file in files]
        )

    y = np.repeat([int(file.parent.name) for file in files], SHAPE[0] * SHAPE[1])
    return {
        "scikit-learn PCA, `covariance_eigh`": lambda: PCA(3, svd_solver="covariance_eigh", copy=False).fit(
            in_memory()
        ),
        "dask-ml PCA, its default": lambda: DaskPCA(3).fit(lazily().astype(np.float32)),
        "scikit-learn LDA, `eigen`": lambda: LinearDiscriminantAnalysis(solver="eigen").fit(in_memory(), y),
    }


def decode_and_write() -> float:
    reduced = np.ones((*SIZE, 2), np.float32)
    with TemporaryDirectory() as folder, ThreadPoolExecutor(CORES) as threads:

        def one(file: Path) -> None:
            Image.open(file).load()
            Path(folder, file.name).write_bytes(reduced.data)

        started = time.perf_counter()
        list(threads.map(one, INPUTS.glob("images/*/*")))
        return time.perf_counter() - started


def reduce(service: microtome.Microtome, dataset: str, **options: Any) -> tuple[dict[str, float], int]:
    """The stages' seconds, and the largest process. What the job made is deleted again."""
    service.server.resume()
    job, memory = service.watch("reduce", dataset=dataset, standardize=False, **options)
    service.call("DELETE", f"/v1/datasets/{job['result']['dataset']}")
    service.server.pause()
    return job["result"]["seconds"], memory


def reduce_images(service: microtome.Microtome, dataset: str) -> float:
    seconds = reduce(service, dataset)[0]
    return seconds["fit"] + seconds["project_and_write"]


def run() -> Findings:
    if not (INPUTS / "made").exists():
        make_inputs()
    others = peers(sorted(INPUTS.glob("cubes/*/*")))
    times: dict[str, list[float]] = {}
    with (
        microtome.start(import_root=str(INPUTS)) as service,
        microtome.start(import_root=str(INPUTS), cluster_workers="1") as single,
    ):
        cubes, images, few = (service.import_folder(path) for path in ("cubes", "images", "images/0"))
        alone = single.import_folder("cubes")
        reduce(single, alone)
        reduce(service, images)  # so that every worker has imported its libraries
        (_, small), (_, large), (_, largest) = (reduce(service, dataset) for dataset in (few, images, cubes))
        for number in range(ROUNDS):
            found = {
                "Microtome PCA": reduce(service, cubes)[0]["fit"],
                "Microtome PCA, one worker": reduce(single, alone)[0]["fit"],
                "Microtome LDA": reduce(service, cubes, method="lda")[0]["fit"],
                # The slow ones are too far behind to need more than one round.
                **{name: timed(work) for place, (name, work) in enumerate(others.items()) if 0 in (place, number)},
                # A virtual machine is slow to fill memory that has lain idle, so each is the better of two in a row.
                "Images: Microtome fits, projects and writes": min(reduce_images(service, images) for _ in range(2)),
                "Images: only decoding, and writing as many bytes": min(decode_and_write() for _ in range(2)),
            }
            for name, seconds in found.items():
                times.setdefault(name, []).append(seconds)
    pca, one, lda, sklearn_pca, dask_pca, sklearn_lda, rgb, floor = map(median, times.values())
    section = (
        f"## Reduction\n\nThe pixels of {CUBES} cubes of 1280 by 1024 by 60 (2.2 GB of 16-bit values), and "
        f"{IMAGES} JPEG images of 2304 by 1728 to two channels. Both are made by tiling.\n\n"
        f"{table(['Work', 'Seconds'], ([name, f'{median(each):.2f}'] for name, each in times.items()))}"
    )
    return Findings(
        [section],
        [
            Target("Fitting PCA on cubes, against dask-ml", dask_pca / pca, "at least", 10, "{:.1f}x"),
            Target("Fitting PCA on cubes, against scikit-learn", sklearn_pca / pca, "at least", 3, "{:.1f}x"),
            Target("Fitting LDA on cubes, against scikit-learn", sklearn_lda / lda, "at least", 10, "{:.1f}x"),
            Target("Reducing images, against decoding and writing", rgb / floor, "at most", 2, "{:.2f}x"),
            Target("Fitting PCA, two workers against one", one / pca, "at least", 1.8, "{:.2f}x"),
            Target("Reduction, the largest process", max(large, largest) / 1e9, "at most", 1, "{:.2f} GB"),
            Target("The same for 100 images, against 10", large / small, "at most", 1.1, "{:.2f}x"),
        ],
    )
