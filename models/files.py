"""Files in the store, which may be a folder or any other fsspec location."""

import hashlib
import os
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import orjson
from upath import UPath

from models.arrays import Array


@contextmanager
def writing(path: UPath, *, durable: bool = False) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all, even when two runs of one task write it at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with partial.open("wb") as file:
            yield file
            if durable and is_local(path):
                file.flush()
                os.fsync(file.fileno())
        path.fs.mv(partial.path, path.path)
    finally:
        partial.unlink(missing_ok=True)


def write_array(path: UPath, array: Array) -> None:
    with writing(path) as file:
        np.save(file, array, allow_pickle=False)


def read_array(path: UPath) -> Array:
    with path.open("rb") as file:
        array: Array = np.load(file, allow_pickle=False)
    return array


def map_array(path: UPath) -> Array:
    """Without reading it, where the store is a folder: its pages are then shared between processes."""
    return np.asarray(np.load(path.path, mmap_mode="r")) if is_local(path) else read_array(path)


def is_local(path: UPath) -> bool:
    return path.protocol in ("", "file", "local")


def cache_key(*facts: object) -> str:
    """A file name that stands for these JSON values."""
    return hashlib.sha256(orjson.dumps(facts, default=np.ndarray.tolist)).hexdigest()[:32]


def remembered(path: UPath, compute: Callable[[], Any]) -> Any:
    """A JSON value that is computed the first time and read back from then on."""
    if not path.exists():
        content = orjson.dumps(compute())
        with writing(path) as file:
            file.write(content)
    return orjson.loads(path.read_bytes())


class Blob:
    """Large bytes that stay in the store until needed: a file, or a member of a ZIP."""

    def __init__(self, path: UPath, sha256: str, member: str | None = None) -> None:
        self.path, self.sha256, self.member = path, sha256, member

    @classmethod
    def write(cls, folder: UPath, content: bytes) -> "Blob":
        digest = hashlib.sha256(content).hexdigest()
        with writing(folder / digest) as file:
            file.write(content)
        return cls(folder / digest, digest)

    def size(self) -> int:
        if self.member is None:
            return self.path.stat().st_size
        with self.path.open("rb") as file, zipfile.ZipFile(file) as archive:
            return archive.getinfo(self.member).file_size

    def read(self) -> bytes:
        if self.member is None:
            return self.path.read_bytes()
        with self.path.open("rb") as file, zipfile.ZipFile(file) as archive:
            return archive.read(self.member)
