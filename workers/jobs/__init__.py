"""The jobs' requests, and how each is run."""

from importlib import import_module

from workers.jobs.base import DatasetJob, Job
from workers.jobs.import_model import ImportModel
from workers.jobs.read_dataset import ReadDataset
from workers.kinds import SUMMARIES

SUBMITTED: list[type[DatasetJob]] = [getattr(import_module(f"{__name__}.{kind}"), kind.title()) for kind in SUMMARIES]
"""Each of these gets its route, `POST /v1/jobs/{kind}`."""

_ALL: list[type[Job]] = [*SUBMITTED, ReadDataset, ImportModel]
KINDS = {job.kind: job for job in _ALL}
