import itertools
import typing

import numpy as np
import pytest
from upath import UPath

from models.classifiers.choices import AnyChoice
from models.evaluation.validation import validate
from models.files import write_array
from models.fronts import Front
from models.inputs.table_intake import Feature, TableIntake
from models.inputs.table_screen import TableScreen
from models.shards import RowFile, Shards
from models.steps.standardize import Standardize
from models.training import Recipe

CHOICES = typing.get_args(typing.get_args(AnyChoice)[0])


@pytest.fixture
def sharded(tmp_path):
    numbers = itertools.count()

    def make(x, y, groups=None, parts=1):
        sources = []
        for rows in np.array_split(x, parts):
            write_array(file := UPath(tmp_path, f"{next(numbers)}.npy"), rows)
            sources.append([RowFile(file, len(rows))])
        return Shards.of(sources, np.asarray(y, dtype=np.int32), np.arange(len(y)) if groups is None else groups)

    return make


@pytest.fixture
def validated(sharded):
    def run(choice, x, y, groups=None, parts=1, seed=0):
        intake = TableIntake(columns=[Feature(name=f"x{i}", type="number") for i in range(x.shape[1])])
        front = Front(intake, x.shape[1], lambda shards, map: TableScreen.fit(intake, shards, map), [Standardize.fit])
        classes = [str(label) for label in range(int(max(y)) + 1)]
        recipe = Recipe(front, classes, 1 if len(classes) == 2 else None, choice.candidates(x.shape[1]), seed)
        return validate(recipe, {}, sharded(x, y, groups, parts), 5, map, lambda stage, fraction: None)

    return run


def blobs(rows, classes, seed=0, spread=3.0, columns=6):
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(rows) % classes)
    return random.normal(size=(rows, columns)) + spread * np.eye(classes, columns)[y], y
