"""The `cache` group, on any device. JAX's own events are the evidence, never a file's name."""

import functools
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from jaxwright.checks.inspection.prober import Answer, Call
from jaxwright.checks.report import CheckFailed, CheckSkipped, CheckWarned
from jaxwright.checks.smoke import hash_seeds
from jaxwright.checks.smoke.context import Device, users_flags
from jaxwright.frozen import frozen

Outcome = dict[str, Any]

TOLERANT = {"JAX_RAISE_PERSISTENT_CACHE_ERRORS": "false"}  # As JAX is by default.

_JIT = ("cache.jit",)

#: What a first process compiles for each check, and then a second.
_PAIRS: dict[str, tuple[Call, Call]] = {
    "hit": (_JIT, _JIT),
    "pmap": (("cache.pmap",), ("cache.pmap",)),
    "sharded": (("cache.sharded",), ("cache.sharded",)),
    "moved_line": (("cache.at_line", 1), ("cache.at_line", 40)),
    "shape": (("cache.of_length", 8), ("cache.of_length", 9)),
    "threshold": (("cache.with_threshold", 3600), ("cache.with_threshold", 0)),
}


def settings_for(folder: Path | None) -> dict[str, str]:
    return {
        "JAX_ENABLE_COMPILATION_CACHE": "true",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "0",
        "JAX_RAISE_PERSISTENT_CACHE_ERRORS": "true",
        **({"JAX_COMPILATION_CACHE_DIR": str(folder)} if folder else {}),
    }


@frozen
class Rounds:
    """One cache folder, and the two processes that most checks share."""

    device: Device
    selected: Collection[str]

    @functools.cached_property
    def folder(self) -> Path:
        return self.device.smoke.prober.new_folder()

    def written(self, name: str) -> Outcome:
        outcome: Outcome = self._first[name].value()
        if not outcome["asked"] and self.device.is_foreign:
            raise CheckSkipped(f"JAX keeps no compilation cache for {self.device.platform}.")
        if outcome["hits"]:
            raise CheckFailed("A program was served from a cache that could not hold it.")
        if not outcome["writes"] and name != "threshold":
            raise CheckFailed("The first process wrote no entry.")
        return outcome

    def pair(self, name: str) -> tuple[Outcome, Outcome]:
        return self.written(name), self._second[name].value()

    def again(self, env: dict[str, str] | None = None, flags: tuple[str, ...] = ()) -> Outcome:
        """The program of `hit`, in one more process."""
        settings = settings_for(self.folder) | (env or {})
        outcome: Outcome = self.device.ask_each([_JIT], settings, flags=flags)[0].value()
        return outcome

    @functools.cached_property
    def _first(self) -> dict[str, Answer]:
        return self._round(0)

    @functools.cached_property
    def _second(self) -> dict[str, Answer]:
        return self._round(1)

    def _round(self, index: int) -> dict[str, Answer]:
        names = [name for name in _PAIRS if name == "hit" or name in self.selected]
        calls = [_PAIRS[name][index] for name in names]
        return dict(zip(names, self.device.ask_each(calls, settings_for(self.folder)), strict=True))


def _hits(name: str, what: str) -> Callable[[Rounds], str]:
    def check(rounds: Rounds) -> str:
        first, second = rounds.pair(name)
        if second["writes"] or second["hits"] != first["writes"]:
            raise CheckFailed("The second process compiled again instead of using the cache.")
        if first["result"] != second["result"]:
            raise CheckFailed("The cached program gave another result than the compiled one.")
        return f"The cache misses for {what}, and then gives a second process the same result."

    return check


def _shape(rounds: Rounds) -> str:
    if rounds.pair("shape")[1]["hits"]:
        raise CheckFailed("A program for another shape was served from the cache.")
    return "A changed shape misses."


def _threshold(rounds: Rounds) -> str:
    first, second = rounds.pair("threshold")
    if first["writes"] or second["hits"]:
        raise CheckFailed("A compile far under the time threshold was written.")
    if not second["writes"]:
        raise CheckFailed("A compile over the time threshold was not written.")
    return "A compile under the time threshold is not written, and one over it is."


def _flags(rounds: Rounds) -> str:
    rounds.written("hit")
    choices = [f"--xla_backend_optimization_level={level}" for level in (1, 0)]
    given = users_flags(rounds.device.smoke.prober.context)
    flag = next((choice for choice in choices if choice not in given), choices[0])
    if rounds.again(flags=(flag,))["hits"]:
        raise CheckFailed(f"With {flag}, a program compiled without it was served from the cache.")
    return "A changed XLA flag misses."


def _hash_seed(rounds: Rounds) -> str:
    rounds.written("hit")
    seeds = hash_seeds.telling(rounds.device.smoke)
    for seed in seeds:
        if not rounds.again({"PYTHONHASHSEED": seed})["hits"]:
            raise CheckFailed(
                f"A program has one key with PYTHONHASHSEED=0 and another with {seed}, "
                "so processes miss at random."
            )
    return f"A program has the same key with PYTHONHASHSEED 0, {', '.join(seeds)}."


def late_config(device: Device) -> str:
    """It shares no process, so on the CPU it runs beside the others, which take longest."""
    if device.is_foreign:
        _rounds(device, ()).written("hit")  # JAX may keep no cache for it.
    folder = device.smoke.prober.new_folder()
    settings = settings_for(None) | {"JAXWRIGHT_LATE_CACHE": str(folder)}
    outcome = device.ask_each([("cache.configured_late",)], settings)[0].value()
    if not (outcome["writes"] and _files_in(folder)):
        raise CheckFailed(
            "A cache folder that is set after the first compile is never used.",
            "Use JAX 0.6.0 or later, or set JAX_COMPILATION_CACHE_DIR before Python starts.",
        )
    return "A cache folder that is set after the first compile is used."


def _damaged(rounds: Rounds) -> str:
    """Spoils the folder, so it has to come last."""
    rounds.written("hit")
    for file in _files_in(rounds.folder):
        content = file.read_bytes()
        file.unlink()
        file.write_bytes(content[: len(content) // 2])
    if rounds.again(TOLERANT)["hits"]:
        raise CheckFailed("An entry that was cut in half was served.")
    if rounds.again(TOLERANT)["hits"]:
        return "An entry that was cut in half is compiled again and replaced."
    fault = "an entry that was cut in half is never replaced, so every later run compiles again"
    if rounds.device.smoke.installation.has_our_cache:
        output = rounds.device.ask_each([_JIT], settings_for(None))[0].output
        if off := re.search(r"\S+ is off, because it does not know this JAX.*", output):
            raise CheckWarned(f"{off[0]}\nSo {fault}.")
        raise CheckFailed(f"{fault.capitalize()}.")
    raise CheckWarned(
        f"As in all of stock JAX, {fault}.", "Install jaxwright's jaxlib or jax-cache."
    )


def _files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


CHECKS: dict[str, Callable[[Rounds], str]] = {
    "hit": _hits("hit", "jit"),
    "pmap": _hits("pmap", "pmap"),
    "sharded": _hits("sharded", "a sharded jit"),
    "moved_line": _hits("moved_line", "a function moved to another line"),
    "shape": _shape,
    "threshold": _threshold,
    "flags": _flags,
    "hash_seed": _hash_seed,
    "damaged": _damaged,
}


def _rounds(device: Device, selected: Collection[str]) -> Rounds:
    return device.smoke.once(("cache", device.platform), lambda: Rounds(device, selected))


def run(device: Device, name: str, selected: Collection[str]) -> str:
    return CHECKS[name](_rounds(device, selected))


def one_hit(device: Device) -> str:
    return CHECKS["hit"](Rounds(device, ()))
