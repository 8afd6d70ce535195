"""Compares contenders on a noisy machine: short trials choose settings, interleaved rounds give figures."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from statistics import median

from benchmarks.workloads import Workload

ROUNDS = 3

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    rate: float
    """Requests per second."""
    latency_ms: float
    """The median."""
    p99_ms: float = 0


@dataclass(frozen=True)
class Contender:
    name: str
    settings: str
    measure: Callable[[int], Result]
    """Takes the seconds to run for."""

    def run(self, stage: str, seconds: int) -> Result:
        result = self.measure(seconds)
        logger.info("%s: %s (%s): %.1f/s, %.2f ms", stage, self.name, self.settings, result.rate, result.latency_ms)
        return result


Rounds = dict[Contender, list[Result]]


def tune(candidates: Sequence[AbstractContextManager[Contender]], workload: Workload, stack: ExitStack) -> Contender:
    """Gives each candidate a short trial. The winner stays up until the stack closes; the others stop."""
    leader = stack.enter_context(ExitStack())
    trials: dict[Contender, float] = {}
    for candidate in candidates:
        with ExitStack() as running:
            contender = running.enter_context(candidate)
            contender.measure(workload.warm_up_seconds)
            result = contender.run("trial", workload.trial_seconds)
            trials[contender] = result.latency_ms if workload.clients == 1 else -result.rate
            if trials[contender] == min(trials.values()):
                winner = contender
                leader.close()
                leader.push(running.pop_all())
    return winner


def race(contenders: Sequence[Contender], workload: Workload) -> Rounds:
    """Runs each contender once per round, so that a slow spell of the machine falls on all of them."""
    rounds: Rounds = {contender: [] for contender in contenders}
    for number in range(1, ROUNDS + 1):
        for contender, results in rounds.items():
            results.append(contender.run(f"round {number}", workload.round_seconds))
    return rounds


def typical(results: Sequence[Result]) -> Result:
    return Result(median(result.rate for result in results), median(result.latency_ms for result in results))
