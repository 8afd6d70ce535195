"""The job kinds. To add one, write its module and name it here."""

from workers.jobs.base import DatasetJob, Job
from workers.jobs.clean import Clean
from workers.jobs.evaluate import Evaluate
from workers.jobs.import_model import ImportModel
from workers.jobs.predict import Predict
from workers.jobs.read_dataset import ReadDataset
from workers.jobs.reduce import Reduce
from workers.jobs.select import Select
from workers.jobs.train import Train

SUBMITTED: list[type[DatasetJob]] = [Reduce, Clean, Select, Train, Predict, Evaluate]
"""Each of these gets its route, `POST /v1/jobs/{kind}`."""

_ALL: list[type[Job]] = [*SUBMITTED, ReadDataset, ImportModel]
KINDS = {job.kind: job for job in _ALL}
