"""Lists the settings that might cure a bad release, the likeliest first."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jaxwright.bisect import probe
from jaxwright.bisect.builds import Build
from jaxwright.bisect.trials import Trials
from jaxwright.frozen import frozen

Options = Mapping[str, tuple[Any, Sequence[Any]]]  # The value and the choices of each.

PASSES = "xla_disable_hlo_passes"
_PROBE_SECONDS = 120
#: These write files, talk to other machines, or stop the program from really running.
_NEVER = re.compile(
    "dump|cache|log|profil|pgle|xprof|snapshot|record|file|_dir|path|upload|perf_|metrics"
    "|distributed|coordinat|_host|server|proxy|socket|remote|collectives_impl|recoverab|preempt"
    "|mock|fake|no_execution|no_tracing|disable_jit|tpu|libtpu|disable_all|test_all"
)
#: These only add checks or messages, or change what the program computes. They are tried only if
#: their default has changed.
_UNLIKELY = re.compile(
    "debug|verif|explain|verbose|guard|traceback|pprint|metadata|x64|prng|promotion|jax2tf|export"
    "|enable_checks|check_tracer|error_checking|matmul_precision|dtype_bits|fast_math|annotat"
)
#: Flags whose values are not a set of choices.
_NUMBERS_AND_WORDS: dict[str, list[Any]] = {
    "xla_backend_optimization_level": [1, 0],
    "xla_cpu_parallel_codegen_split_count": [1],
    "xla_cpu_prefer_vector_width": [128],
    "xla_gpu_autotune_level": [0],
}


@frozen
class Switch:
    name: str
    value: str

    @property
    def is_xlas(self) -> bool:
        return self.name.startswith("xla_")

    def clashes_with(self, other: "Switch") -> bool:
        return self.name == other.name != PASSES


def variables_for(switches: Sequence[Switch], environ: Mapping[str, str]) -> dict[str, str]:
    variables = {switch.name.upper(): switch.value for switch in switches if not switch.is_xlas}
    flags = [f"--{s.name}={s.value}" for s in switches if s.is_xlas and s.name != PASSES]
    if passes := [switch.value for switch in switches if switch.name == PASSES]:
        flags.append(f"--{PASSES}={','.join(passes)}")
    if flags:
        variables["XLA_FLAGS"] = " ".join([environ.get("XLA_FLAGS", ""), *flags]).strip()
    return variables


def tiers(
    trials: Trials, bad: Build, good: Build | None, component: str | None
) -> Iterator[list[Switch]]:
    """Yield lists of switches. A later list is only worked out if it is needed."""
    options = _options(trials, bad)
    device = "gpu" if trials.request.cuda_major else "cpu"
    ranked = rank(options, _options(trials, good) if good else options, device)
    unknown = _unknown_flags(trials, bad, [switch for tier in ranked for switch in tier])
    changed, new, of_device, of_jax, others = (
        [switch for switch in tier if switch.name not in unknown] for tier in ranked
    )
    yield changed
    yield new
    yield from (of_jax, of_device) if component == "jax" else (of_device, of_jax)
    passes = _passes(trials, bad)
    earlier = _passes(trials, good) if good else passes
    yield [Switch(PASSES, name) for name in passes if name not in earlier]
    yield others
    yield [Switch(PASSES, name) for name in passes if name in earlier]


def rank(bad: Options, good: Options, device: str) -> list[list[Switch]]:
    """Return what changed, what is new, the device's flags, JAX's options, and the other flags."""
    ranked: list[list[Switch]] = [[], [], [], [], []]
    for name, (value, choices) in bad.items():
        if _NEVER.search(name.replace("topology", "")) or (device == "cpu" and "gpu" in name):
            continue
        before = good[name][0] if name in good else value
        reverting = _reverting(value, before, choices)
        ranked[0] += [Switch(name, text) for text in reverting]
        if not _UNLIKELY.search(name):
            tier = 3 if not name.startswith("xla_") else 2 if f"_{device}_" in name else 4
            others = _alternatives(value, _NUMBERS_AND_WORDS.get(name, choices))
            ranked[tier if name in good else 1] += [
                Switch(name, text) for text in others if text not in reverting
            ]
    return ranked


def _reverting(value: Any, before: Any, choices: Sequence[Any]) -> list[str]:
    if isinstance(value, list) and isinstance(before, list):
        added = [f"-{_short(member, choices)}" for member in value if member not in before]
        return added + [f"+{_short(m, choices)}" for m in before if m not in value and m in choices]
    return [] if before in (value, None) else [_spelled(before)]


def _alternatives(value: Any, choices: Sequence[Any]) -> list[str]:
    if isinstance(value, list):  # XLA takes `-member` to remove one from the default.
        return [f"-{_short(member, choices)}" for member in value] + [""] * (len(value) > 1)
    usable = (c for c in choices if not re.search("INVALID|UNKNOWN|UNSPECIFIED|UNSET", str(c)))
    return [_spelled(choice) for choice in usable if choice != value]


def _short(member: str, choices: Sequence[str]) -> str:
    prefix = os.path.commonprefix(list(choices)).rpartition("_")[0]  # noqa: RUF071
    return member.removeprefix(f"{prefix}_").lower()


def _spelled(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _options(trials: Trials, build: Build) -> Options:
    """A release that hides some of its options from the probe is searched without them."""
    found: dict[str, Any] = {}

    def on_line(line: str) -> bool:
        if is_answer := line.startswith("options "):
            found.update(json.loads(line.removeprefix("options ")))
        return is_answer

    command = [
        "python",
        "-c",
        f"import runpy; runpy.run_path({probe.__file__!r}, None, '__main__')",
    ]
    trials.execute(build, command, _PROBE_SECONDS, on_line=on_line)
    return found


def _unknown_flags(trials: Trials, build: Build, switches: Sequence[Switch]) -> set[str]:
    """Not every field of XLA's options is a flag. XLA stops, and names all that are not."""
    flags = {switch.name: switch for switch in switches if switch.is_xlas}
    command = ["python", "-c", "from jaxlib import xla_client; xla_client.CompileOptions()"]
    variables = variables_for(list(flags.values()), {})
    output = trials.execute(build, command, _PROBE_SECONDS, variables).output
    return set(re.findall(r"--(\w+)", " ".join(re.findall(r"Unknown flags? in.*", output))))


def _passes(trials: Trials, build: Build) -> list[str]:
    """Return the compiler passes that the command runs."""
    names: dict[str, None] = {}

    def on_line(line: str) -> bool:
        if found := re.search(r"hlo_pass_pipeline\.cc:\d+\] +HLO pass:? ([\w.-]+)$", line):
            names[found[1]] = None
        return True

    variables = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "hlo_pass_pipeline=1"}
    trials.execute(build, trials.request.command, trials.time_limit, variables, on_line)
    return list(names)
