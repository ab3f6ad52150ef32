"""Finds the flags in XLA_FLAGS that do not work, by running a computation under them."""

import bisect
import functools
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.inspection import fix_commands, xla_flags
from jaxwright.checks.inspection.installation import has_gpu
from jaxwright.checks.inspection.plugin_checks import NO_DRIVER
from jaxwright.checks.report import CheckFailed, CheckSkipped, CheckWarned

Flags = tuple[str, ...]

_UNKNOWN = re.compile(r"Unknown flags? in XLA_FLAGS: (.*)")
_BAD_VALUE = re.compile(r"Couldn't interpret value (.*) for flag (\w+)")
_RETIRED = re.compile(r"deprecated|no longer|will be removed|no effect|no-op|obsolete", re.I)


@dataclass(frozen=True)
class Trial:
    failure: str  # Empty if all went well.
    output: str


def check(doctor: DoctorContext) -> str:
    variable = os.environ.get("XLA_FLAGS", "")
    try:
        text = xla_flags.text_of(variable)
    except OSError as error:
        detail = f"XLA_FLAGS holds neither flags nor a file of them: {error}"
        raise CheckFailed(detail, "unset XLA_FLAGS") from None
    flags, ignored = xla_flags.split(text)
    if not flags and not ignored:
        raise CheckSkipped("XLA_FLAGS is not set")

    uses_gpu = has_gpu() and doctor.installation.cuda_plugins
    platform = "cuda" if uses_gpu and not any(a.verdict for a in doctor.on_gpu) else "cpu"
    run = functools.cache(functools.partial(_trial, doctor, platform))
    sound, faults = sift(tuple(flags), run)
    complaints = [line for line in run(sound).output.splitlines() if _RETIRED.search(line)]
    retired = {
        flag: f"is retired: {line.partition('] ')[2] or line}"
        for flag in sound
        for line in complaints
        if re.search(rf"\b{re.escape(_name(flag))}\b", line)
    }
    lines = [f"{flag} {why}" for flag, why in (faults | retired).items()]
    lines += [f"XLA stops reading at a word that is no flag: {ignored[:200]}"] if ignored else []
    if not lines:
        return f"a computation and a host callback run on {platform} under {len(flags)} flag(s)"

    kept = xla_flags.join(flag for flag in sound if flag not in retired)
    if text == variable:
        fix = fix_commands.setting("XLA_FLAGS", kept)
    else:
        fix = f"printf '%s\\n' {shlex.quote(kept)} > {shlex.quote(variable)}"
    raise (CheckFailed if faults else CheckWarned)("\n".join(lines), fix)


def sift(flags: Flags, run: Callable[[Flags], Trial]) -> tuple[Flags, dict[str, str]]:
    """The flags that work together, and what is wrong with each of the others."""
    faults: dict[str, str] = {}
    while (trial := run(flags)).failure:
        if not (found := _named_in(trial.output, flags)):
            # The shortest failing prefix ends with a culprit, even one that needs an accomplice.
            prefixes = [flags[:length] for length in range(len(flags) + 1)]
            length = bisect.bisect(prefixes, False, key=lambda part: bool(run(part).failure))
            if not length:
                raise CheckSkipped(f"the computation fails without flags too: {run(()).failure}")
            found = {flags[length - 1]: f"breaks a computation: {run(flags[:length]).failure}"}
        faults |= found
        flags = tuple(flag for flag in flags if flag not in found)
    return flags, faults


def _named_in(output: str, flags: Sequence[str]) -> dict[str, str]:
    """XLA's own words save the search."""
    unknown = {_name(word) for line in _UNKNOWN.findall(output) for word in line.split()}
    bad = {f"--{name}={value}" for value, name in _BAD_VALUE.findall(output)}
    return {
        flag: "has a value that XLA cannot read" if flag in bad else "is unknown, so XLA aborts"
        for flag in flags
        if flag in bad or _name(flag) in unknown
    }


def _name(flag: str) -> str:
    """With its dashes left on unless there are two, since XLA knows no other kind."""
    return flag.partition("=")[0].removeprefix("--")


def _trial(doctor: DoctorContext, platform: str, flags: Flags) -> Trial:
    prober = doctor.prober
    env = {
        "XLA_FLAGS": xla_flags.join(xla_flags.writing_to(prober.new_folder(), flags)),
        "JAX_PLATFORMS": ",".join(dict.fromkeys([platform, "cpu"])),
        "TF_CPP_MIN_LOG_LEVEL": "1",  # So that warnings show.
        **(NO_DRIVER if platform == "cpu" else {}),
    }
    (answer,) = prober.ask_each([("runtime.exercise",)], env=env)
    return Trial(answer.verdict.detail if answer.verdict else "", answer.output)
