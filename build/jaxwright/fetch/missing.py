"""Downloads and checks what the cache folder lacks, all at once."""

import functools
from collections.abc import Iterable

from jaxwright import process
from jaxwright.console import Console
from jaxwright.fetch import conda, wheels
from jaxwright.fetch.locks import CondaLock


def fetch(
    console: Console,
    sources: Iterable[wheels.Source | None],
    locks: Iterable[CondaLock | None] = (),
) -> None:
    jobs = [
        functools.partial(wheels.prepare, console, source)
        for source in sources
        if source and not wheels.is_ready(source)
    ]
    jobs += [
        functools.partial(conda.install, console, lock)
        for lock in locks
        if lock and not conda.is_ready(lock)
    ]
    process.in_parallel(jobs)
