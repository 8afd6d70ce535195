"""The task that runs one attempt at a job."""

import dataclasses
from functools import partial

import orjson

from workers.context import Context, Order
from workers.jobs import KINDS
from workers.jobs.base import Outcome
from workers.store import remove
from workers.tasks import Failure, guarded


def drive(order: Order) -> Outcome | Failure:
    return guarded(order.run, partial(_run, order))


def _run(order: Order) -> Outcome:
    context = Context(order)
    remove(context.attempt.folder)  # if its worker died, Dask runs a driver again
    outcome = KINDS[order.kind].model_validate(order.request).from_root(order.lineage).run(context)
    context.progress("saving", 0.99)
    context.attempt.seal()
    # What cannot be stored must fail here, as this job, and not in the gateway's transaction.
    return dataclasses.replace(
        outcome, result=orjson.loads(orjson.dumps(outcome.result, option=orjson.OPT_SERIALIZE_NUMPY))
    )
