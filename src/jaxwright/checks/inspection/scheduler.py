"""Chooses checks by id, and runs them on every core."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from jaxwright.checks.inspection.prober import TimedOut
from jaxwright.checks.report import CheckSkipped, Verdict
from jaxwright.errors import UsageError, nearest
from jaxwright.frozen import frozen
from jaxwright.host.context import Context

S = TypeVar("S")

#: What a check saw, if it passed.
Outcome = str | Verdict

_MAX_WORKERS = 4  # Each may hold JAX and a GPU plugin in memory.


@frozen
class Check(Generic[S]):
    id: str
    run: Callable[[S], str]  # Returns what it saw, or raises a Verdict.
    needs: tuple[str, ...] = ()  # Checks whose failure this one would only repeat.
    lane: str = ""  # Checks of one lane run in turn, and may share processes.


class _Cores:
    """A semaphore that serves the longest lane first. That lane would otherwise finish alone."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: set[int] = set()
        self._changed = threading.Condition()

    def acquire(self, rank: int) -> None:
        with self._changed:
            self._waiting.add(rank)
            self._changed.wait_for(lambda: self._free and rank == min(self._waiting))
            self._waiting.remove(rank)
            self._free -= 1
            self._changed.notify_all()

    def release(self) -> None:
        with self._changed:
            self._free += 1
            self._changed.notify_all()


def matches(id: str, wanted: Iterable[str]) -> bool:
    """Whether `wanted` holds the id, or its group."""
    return f"{id}.".startswith(tuple(f"{name}." for name in wanted))


def select(checks: Sequence[Check[S]], only: Sequence[str], *others: str) -> list[Check[S]]:
    """`only` holds ids and groups. `others` are further ids that it may name."""
    known = [*others, *(check.id for check in checks)]
    for wanted in only:
        if not any(matches(id, [wanted]) for id in known):
            groups = list(dict.fromkeys(id.partition(".")[0] for id in known))
            guess = nearest(wanted, [*groups, *known])
            raise UsageError(
                f"There is no check {wanted!r}.",
                f"Did you mean {guess}?" if guess else f"The groups are {', '.join(groups)}.",
            )
    return [check for check in checks if not only or matches(check.id, only)]


def run_checks(context: Context, under_test: S, checks: Sequence[Check[S]]) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    blamed: dict[str, str] = {}  # For a check that failed or was held back, what went wrong first.
    settled = {check.id: threading.Event() for check in checks}
    cores = _Cores(min(_core_count(), _MAX_WORKERS))

    def outcome_of(check: Check[S], rank: int) -> Outcome:
        for need in (settled[id] for id in check.needs if id in settled):
            if not need.is_set():
                cores.release()
                need.wait()
                cores.acquire(rank)
        if cause := next(filter(None, map(blamed.get, check.needs)), None):
            blamed[check.id] = cause
            return CheckSkipped(cause)
        try:
            return check.run(under_test)
        except Verdict as verdict:
            if verdict.status == "fail":
                how = "ran out of time" if isinstance(verdict, TimedOut) else "failed"
                blamed[check.id] = f"The check {check.id} {how}."
            return verdict

    def run_lane(rank: int, lane: Sequence[Check[S]]) -> None:
        cores.acquire(rank)
        try:
            for check in lane:
                outcomes[check.id] = outcome_of(check, rank)
                settled[check.id].set()
                report(len(outcomes), len(checks))
        except BaseException:
            for id, event in settled.items():  # Or the other lanes would wait for ever.
                blamed.setdefault(id, id)
                event.set()
            raise
        finally:
            cores.release()

    lanes: dict[str, list[Check[S]]] = {}
    for check in checks:
        lanes.setdefault(check.lane or check.id, []).append(check)
    with context.console.step("Checking") as report:
        longest_first = sorted(lanes.values(), key=len, reverse=True)
        context.children.in_parallel(
            [functools.partial(run_lane, *ranked) for ranked in enumerate(longest_first)]
        )
    return {check.id: outcomes[check.id] for check in checks}


def _core_count() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")  # macOS does not.
    return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
