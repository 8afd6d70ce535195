"""Rows in the store, as shards that can be read again and again, here or across a cluster."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np
from upath import UPath

from models.arrays import Array
from models.files import map_array
from models.steps.base import Step

Item = TypeVar("Item")
Result = TypeVar("Result")


class Map(Protocol):
    """The builtin `map`, or a cluster's. Results come in the order of the items."""

    def __call__(self, function: Callable[[Item], Result], items: Iterable[Item], /) -> Iterator[Result]: ...


class Source(Protocol):
    """Rows in the store."""

    def __len__(self) -> int: ...

    def read(self) -> Array: ...


@dataclass(frozen=True)
class RowFile:
    path: UPath
    rows: int

    def __len__(self) -> int:
        return self.rows

    def read(self) -> Array:
        return map_array(self.path)


@dataclass(frozen=True)
class Shard:
    """Some rows of a few files, and the steps to put them through."""

    files: Sequence[Source]
    keep: Array
    y: Array
    groups: Array
    steps: tuple[Step, ...] = ()

    @cached_property
    def x(self) -> Array:
        stored = [file.read() for file in self.files]
        x: Array = (stored[0] if len(stored) == 1 else np.concatenate(stored))[self.keep]
        for step in self.steps:
            x = step.transform(x)
        return x

    def __getstate__(self) -> dict[str, Any]:
        """A task is sent the paths, never the rows."""
        return {name: value for name, value in vars(self).items() if name != "x"}


@dataclass(frozen=True)
class Shards:
    parts: tuple[Shard, ...]

    @classmethod
    def of(cls, sources: Iterable[Sequence[Source]], y: Array, groups: Array) -> "Shards":
        """From each shard's files, and the class and patient number of every row."""
        parts, start = [], 0
        for files in sources:
            count = sum(map(len, files))
            rows = slice(start, start + count)
            parts.append(Shard(files, np.arange(count, dtype=np.int32), y[rows], groups[rows]))
            start += count
        return cls(tuple(parts))

    def __len__(self) -> int:
        return sum(len(part.keep) for part in self.parts)

    @property
    def y(self) -> Array:
        return np.concatenate([part.y for part in self.parts])

    @property
    def groups(self) -> Array:
        return np.concatenate([part.groups for part in self.parts])

    def where(self, mask: Array) -> "Shards":
        masks = np.split(mask, np.cumsum([len(part.keep) for part in self.parts])[:-1])
        return Shards(
            tuple(
                Shard(part.files, part.keep[kept], part.y[kept], part.groups[kept], part.steps)
                for part, kept in zip(self.parts, masks, strict=True)
                if kept.any()
            )
        )

    def through(self, *steps: Step) -> "Shards":
        return Shards(tuple(dataclasses.replace(part, steps=part.steps + steps) for part in self.parts))

    def sample(self, most: int, seed: int) -> "Shards":
        """About `most` rows, in the classes' proportions, and never fewer than ten of a class."""
        if len(self) <= most:
            return self
        y, random = self.y, np.random.default_rng(seed)
        mask = np.zeros(len(y), dtype=bool)
        for label in np.unique(y):
            rows = np.flatnonzero(y == label)
            mask[random.permutation(rows)[: max(10, len(rows) * most // len(y))]] = True
        return self.where(mask)

    def rows(self) -> Array:
        """All rows, read by this process."""
        return self.collect(map)

    def collect(self, map: Map) -> Array:
        """All rows in memory: for a bounded sample."""
        return np.concatenate(list(map(_rows, self.parts)))


def _rows(shard: Shard) -> Array:
    return shard.x
