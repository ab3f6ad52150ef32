"""Finds the flags in XLA_FLAGS that do not work, by running a computation under them."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from jaxwright.checks.doctor.bisection import culprits_among
from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.doctor.session import NO_XLA_FLAGS, Run
from jaxwright.checks.inspection import xla_flags
from jaxwright.checks.inspection.findings import (
    Command,
    Finding,
    SetVariable,
    Step,
    VariableStep,
    unused_name,
)
from jaxwright.checks.report import CheckSkipped

_UNKNOWN = re.compile(r"Unknown flags? in XLA_FLAGS: (.*)")
_BAD_VALUE = re.compile(r"Couldn't interpret value (.*) for flag (\w+)")
_RETIRED = re.compile(r"deprecated|no longer|will be removed|no effect|no-op|obsolete", re.I)


def check(doctor: DoctorContext) -> str:
    variable = doctor.environ.get("XLA_FLAGS", "")
    if not variable.strip():
        raise CheckSkipped("XLA_FLAGS is not set.")
    try:
        text, lines = xla_flags.text_of(variable), []
    except OSError as error:
        text, lines = variable, [f"XLA_FLAGS holds neither flags nor a file of them: {error}"]
        if os.path.lexists(variable):
            raise Finding(lines[0]) from None
    is_unusable, flags = bool(lines), tuple(xla_flags.meant_in(text))
    read, unread = xla_flags.split(text)
    if unread and not is_unusable:
        lost = f", so {len(flags) - len(read)} flag(s) have no effect" * (len(flags) > len(read))
        lines.append(f"XLA stops reading at a word that is not a flag{lost}: {unread[:80]!a}")

    others: list[VariableStep] = []  # What else has to change before JAX computes.

    def run(some: Sequence[str]) -> Run:
        is_as_given = list(some) == read and not is_unusable
        value = variable if is_as_given else xla_flags.join(some)
        return doctor.session.run(*others, SetVariable("XLA_FLAGS", value))

    named: set[str] = set()

    def named_by_xla(some: Sequence[str]) -> dict[str, str]:
        found = _named_in(run(some).output, some)
        named.update(found)
        return found

    def search() -> dict[str, str] | None:
        return culprits_among(flags, lambda some: run(some).failure, named_by_xla)

    if (faults := search()) is None:
        others += [step for step in doctor.session.culprits() if step != NO_XLA_FLAGS]
        faults = search()
    if faults is None:
        raise CheckSkipped(f"The computation fails without flags too: {run(()).failure}")
    lines += [f"{f} {'' if f in named else 'breaks a computation: '}{faults[f]}" for f in faults]
    sound = [flag for flag in flags if flag not in faults]
    final = run(sound)
    for line in filter(_RETIRED.search, final.output.splitlines()):
        for flag in [f for f in sound if re.search(rf"\b{re.escape(_name(f))}\b", line)]:
            lines.append(f"{flag} is retired: {line.partition('] ')[2] or line}")
            sound.remove(flag)
    if not lines:
        return f"A computation runs on the {final.platform} under {len(flags)} flag(s)."
    steps: list[Step] = []
    if text == variable:
        steps = [SetVariable("XLA_FLAGS", xla_flags.join(sound))]
    elif "\ufffd" in text:
        lines.append(f"{variable} is not UTF-8 text, so edit it yourself.")
    else:
        steps = [_rewriting(Path(variable).absolute(), sound)]
    raise Finding(
        "\n".join(lines), *steps, is_failure=is_unusable or any(f in read for f in faults)
    )


def _rewriting(file: Path, flags: Sequence[str]) -> Step:
    """A file that would be left empty, or that is somebody else's, stays as it is."""
    if not (flags and os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)):
        return SetVariable("XLA_FLAGS", xla_flags.join(flags))
    keep = shlex.join(["cp", "-p", str(file), str(unused_name(file, ".orig"))])
    write = shlex.join(["printf", "%s\\n", *(xla_flags.join([flag]) for flag in flags)])
    return Command(f"{keep} && {write} > {shlex.quote(str(file))}")


def _named_in(output: str, flags: Sequence[str]) -> dict[str, str]:
    """XLA's own words save the search."""
    unknown = {_name(word) for line in _UNKNOWN.findall(output) for word in line.split()}
    bad = {f"--{name}={value}" for value, name in _BAD_VALUE.findall(output)}
    return {
        flag: "has a value that XLA cannot read." if flag in bad else "is unknown, so XLA aborts."
        for flag in flags
        if flag in bad or _name(flag) in unknown
    }


def _name(flag: str) -> str:
    """With its dashes left on unless there are two, since XLA knows no other kind."""
    return flag.partition("=")[0].removeprefix("--")
