"""Chooses checks by id, and runs them on every core."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from jaxwright.checks.report import Result
from jaxwright.errors import UsageError
from jaxwright.host.context import Context

S = TypeVar("S")

_MAX_WORKERS = 4  # Each may hold JAX and a GPU plugin in memory.


@dataclass(frozen=True)
class Check(Generic[S]):
    id: str
    run: Callable[[S], str]  # Returns what it saw, or raises a Verdict.
    needs: tuple[str, ...] = ()  # Checks whose failure this one would only repeat.
    lane: str = ""  # Checks of one lane run in turn, and may share processes.


def select(checks: Sequence[Check[S]], only: Sequence[str], *others: str) -> list[Check[S]]:
    """`only` holds ids and groups. `others` are further ids that it may name."""

    def matches(id: str, wanted: Iterable[str]) -> bool:
        return f"{id}.".startswith(tuple(f"{name}." for name in wanted))

    known = [*others, *(check.id for check in checks)]
    for wanted in only:
        if not any(matches(id, [wanted]) for id in known):
            raise UsageError(f"There is no check {wanted!r}.", f"There are: {', '.join(known)}.")
    return [check for check in checks if not only or matches(check.id, only)]


def run_checks(context: Context, subject: S, checks: Sequence[Check[S]]) -> list[Result]:
    results: dict[str, Result] = {}
    blamed: dict[str, str] = {}  # For a check that failed or was held back, the one that failed.
    settled = {check.id: threading.Event() for check in checks}
    cores = threading.Semaphore(min(len(os.sched_getaffinity(0)), _MAX_WORKERS))

    def result_of(check: Check[S]) -> Result:
        for need in (settled[id] for id in check.needs if id in settled):
            if not need.is_set():
                cores.release()
                need.wait()
                cores.acquire()
        if cause := next(filter(None, map(blamed.get, check.needs)), None):
            blamed[check.id] = cause
            return Result(check.id, "skip", f"{cause} failed")
        result = Result.of(check.id, functools.partial(check.run, subject))
        if result.status == "fail":
            blamed[check.id] = check.id
        return result

    def run_lane(lane: Sequence[Check[S]]) -> None:
        try:
            with cores:
                for check in lane:
                    results[check.id] = result_of(check)
                    settled[check.id].set()
                    report(len(results), len(checks))
        except BaseException:
            for id, event in settled.items():  # Or the other lanes would wait for ever.
                blamed.setdefault(id, id)
                event.set()
            raise

    lanes: dict[str, list[Check[S]]] = {}
    for check in checks:
        lanes.setdefault(check.lane or check.id, []).append(check)
    with context.console.step("Checking") as report:
        longest_first = sorted(lanes.values(), key=len, reverse=True)
        context.children.in_parallel([functools.partial(run_lane, lane) for lane in longest_first])
    return [results[check.id] for check in checks]
