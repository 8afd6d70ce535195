"""The hard comparison: a peer is given Microtome's own checkpoint, decoding, engine and precision."""

from concurrent.futures import ThreadPoolExecutor

from upath import UPath

from benchmarks.paths import CHECKPOINT
from benchmarks.peers.settings import CORES, Assignment
from models.checkpoint import load
from models.vision.bags import as_rows


class Model:
    def __init__(self) -> None:
        streams = max(1, CORES // Assignment.read().settings.workers)
        self.pipeline = load(UPath(CHECKPOINT)).pipeline
        self.reader = self.pipeline.intake.start(cache=UPath(CHECKPOINT.parent), streams=streams)
        self.threads = ThreadPoolExecutor(2 * streams)

    def predict(self, files: list[bytes]) -> list[list[float]]:
        readings = (self.threads.map if len(files) > 1 else map)(self.reader.read, files)
        probabilities: list[list[float]] = self.pipeline.predict(
            as_rows(each.bag for each in readings)
        ).probabilities.tolist()
        return probabilities
