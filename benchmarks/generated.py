"""Large tables of distinct, made-up patients."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.paths import CACHE

FOLDER = CACHE / "generated"
BLOCK_ROWS = 250_000
ROW_BYTES = 170
MEASUREMENTS = 20


def _blocks(rows: int) -> Iterator[pl.DataFrame]:
    """An id, correlated measurements, an age and a ward, with an outcome that is no linear function of them."""
    random = np.random.default_rng(0)
    mixing = np.eye(MEASUREMENTS) + random.normal(0, 0.15, (MEASUREMENTS, MEASUREMENTS))
    for start in range(0, rows, BLOCK_ROWS):
        count = min(BLOCK_ROWS, rows - start)
        z, ward = random.normal(size=(count, MEASUREMENTS)), random.integers(4, size=count)
        risk = z[:, 0] + z[:, 1] * z[:, 2] + np.abs(z[:, 3]) + ward / 3 + random.normal(0, 0.5, count)
        yield pl.DataFrame(
            {
                "id": np.arange(start, start + count),
                **{f"lab_{place}": values for place, values in enumerate((50 + 8 * z @ mixing).round(4).T)},
                "age": random.integers(18, 95, count),
                "ward": pl.Series(["A", "B", "C", "D"]).gather(ward),
                "outcome": pl.Series(["no", "yes"]).gather((risk > 1.5).astype(int)),
            }
        )


def table(rows: int) -> Path:
    if not (path := FOLDER / f"{rows}.csv").exists():
        FOLDER.mkdir(exist_ok=True)
        with (partial := path.with_suffix(".partial")).open("wb") as file:
            for number, block in enumerate(_blocks(rows)):
                block.write_csv(file, include_header=number == 0)
        partial.rename(path)
    return path


def of_gigabytes(size: float) -> Path:
    return table(round(size * 1e9 / ROW_BYTES))
