"""The task that runs one attempt at a job."""

from functools import partial

from workers.context import Context, Order
from workers.jobs import KINDS
from workers.jobs.base import Outcome
from workers.tasks import Failure, guarded


def drive(order: Order) -> Outcome | Failure:
    return guarded(order.run, partial(_run, order))


def _run(order: Order) -> Outcome:
    context = Context(order)
    outcome = KINDS[order.kind].model_validate(order.request).from_root(order.lineage).run(context)
    context.progress("saving", 0.99)
    context.attempt.seal()
    return outcome
