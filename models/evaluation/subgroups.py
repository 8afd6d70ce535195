"""Scores within the groups of patients that a column makes. Importing this module imports Polars."""

from typing import Any

import numpy as np
import polars as pl

from models.arrays import Array
from models.bins import cut, placed, spans
from models.evaluation.metrics import scored
from models.inputs.description import ColumnProfile
from models.inputs.table_plan import as_feature
from models.pipeline import Predictions

SCORES = ("roc_auc", "balanced_accuracy", "accuracy", "sensitivity", "specificity", "precision")
FEW_VALUES, BANDS = 8, 4
FEWEST_ROWS = 10  # a smaller group's scores would mean little, and might tell of one patient


def by_subgroup(
    column: ColumnProfile,
    missing: list[str],
    cells: pl.Series,
    y: Array,
    predictions: Predictions,
    positive: int | None,
) -> dict[str, dict[str, Any]]:
    values = (feature := as_feature(column, missing)).read_column(cells)
    values = np.where(np.isfinite(values), values, np.nan)
    if feature.categories or len(np.unique(values[~np.isnan(values)])) <= FEW_VALUES:
        edges, levels = cut(values, len(values))
        names = [feature.categories[int(level)] if feature.categories else f"{level:g}" for level in levels]
    else:
        names = spans(edges := cut(values, BANDS)[0])
    groups = placed(values, edges)
    small = np.bincount(groups)[groups] < FEWEST_ROWS
    masks = {name: (groups == place) & ~small for place, name in enumerate([*names, "(missing)"])} | {"(others)": small}
    return {
        name: {"rows": len(rows), **scored(y[rows], predictions.take(rows), positive, SCORES)}
        for name, mask in masks.items()
        if len(rows := np.flatnonzero(mask)) >= FEWEST_ROWS
    }
