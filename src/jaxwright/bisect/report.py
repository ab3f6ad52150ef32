"""Writes the findings as Markdown for a bug report, without the user's paths and secrets."""

import platform
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from jaxwright.bisect.findings import Findings, Run
from jaxwright.bisect.request import BisectRequest
from jaxwright.host.redact import redact

_SECRET = r"token|secret|passw|credential|auth|(?<![a-z])key|apikey"
_NAMED_SECRET = rf"(?i)((?:--?[\w-]*(?:{_SECRET})[\w-]*[= ])|\w*(?:{_SECRET})\w*=)([^\s'\"]+)"
_WELL_KNOWN_SECRET = r"\b(?:hf_|gh[pousr]_|github_pat_|sk-|xox[a-z]-|AKIA|eyJ)[\w.-]{12,}"
_URL = r"\b(?!https://(?:github\.com/(?:jax-ml|openxla)|docs\.jax\.dev)/)[a-z][\w+]*://[^\s'\"]*"
_FOLDERS = r"(?<![\w.~/>-])(?:~|\.\.|[A-Za-z]:)?(?:[/\\][^\s/\\'\":,]+)+[/\\](?=[^\s/\\])"
_SETTINGS = re.compile(r"(JAX|XLA)_(?!COMPILATION_CACHE)\w+")


class Scrubber:
    def __init__(self, environ: Mapping[str, str], command: Sequence[str]) -> None:
        named = [value for name, value in environ.items() if re.search(_SECRET, name, re.I)]
        named += [value for _, value in re.findall(_NAMED_SECRET, " ".join(command))]
        # A folder is known whole, so these may have spaces in them.
        folders = [Path.cwd(), Path.home(), *(Path(w).parent for w in command if w[:1] == "/")]
        self._secrets = sorted((value for value in named if len(value) > 5), key=len, reverse=True)
        self._folders = sorted({str(f) for f in folders if len(f.parts) > 1}, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "****")
        text = re.sub(_NAMED_SECRET, r"\1****", re.sub(_WELL_KNOWN_SECRET, "****", redact(text)))
        text = re.sub(_URL, "URL", text)
        for folder in self._folders:
            text = re.sub(rf"{re.escape(folder)}(?=([/\\])?)(?![\w.-])", _in_place_of_folder, text)
        return re.sub(_FOLDERS, "", text)


def _in_place_of_folder(found: re.Match[str]) -> str:
    """What lies inside it is cut down to its name by the next step."""
    return "/folder" if found[1] else "."


def markdown(findings: Findings, request: BisectRequest, environ: Mapping[str, str]) -> str:
    scrub = Scrubber(environ, request.command)
    command = shlex.join(map(scrub, _with_joined_secrets(request.command)))
    first = {run.build: run for run in reversed(findings.runs)}
    variables = {name: scrub(v) for name, v in environ.items() if _SETTINGS.fullmatch(name)}
    lines = ["## What `jaxwright bisect` found", *_block(map(scrub, findings.summary))]
    lines += [f"Python {findings.python} on {platform.system()} {platform.machine()}.", ""]

    lines += ["### To repeat it"]
    repeats = []
    # A folder or a URL has no version that could be pinned.
    unpinned = [scrub(_as_typed(line)) for line in request.requires if "://" in line]
    run_it = " ".join(
        [*(f"--with {shlex.quote(u)}" for u in unpinned if u[-4:] != ".txt"), command]
    )
    for build in dict.fromkeys([findings.last_good, findings.first_bad, findings.diagnosed]):
        if build in first:
            repeats += [f"# JAX {build}", _by_hand(first[build], findings, variables, run_it)]
    bisect = shlex.join(["jaxwright", "bisect", *map(scrub, _flags(request))])
    lines += _block([*repeats, "# The whole search", f"{bisect} -- {command}"], "sh")
    if findings.stack:
        lines += ["### The thread that crashed", *_block(map(scrub, findings.stack))]

    lines += ["### Trials", "", "| build | runs | result |", "|---|---|---|"]
    for build in dict.fromkeys(run.build for run in findings.runs if not run.settings):
        runs = [run for run in findings.runs if run.build == build]
        results = dict.fromkeys(", ".join(filter(None, [r.verdict, r.symptom])) for r in runs)
        values = ", ".join(f"{r.measurement:.3g}" for r in runs if r.measurement is not None)
        cells = (build, str(len(runs)), "; ".join(filter(None, [*results, values])))
        lines.append(f"| {' | '.join(_escaped(scrub(cell)) for cell in cells)} |")
    return "\n".join(lines) + "\n"


def assignments(variables: Mapping[str, str]) -> str:
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())


def _with_joined_secrets(command: Sequence[str]) -> list[str]:
    """Hide the word after an option such as `--token`, however short it is."""
    is_secret = [bool(re.fullmatch(rf"-[\w-]*(?:{_SECRET})[\w-]*", w, re.I)) for w in command]
    return [
        "****" if hide else word for word, hide in zip(command, [False, *is_secret], strict=False)
    ]


def _by_hand(run: Run, findings: Findings, variables: Mapping[str, str], command: str) -> str:
    pins = ",".join(f"{name}=={version}" for name, version in run.installed.items() if version)
    uv = f"uv run --isolated --no-project --python {findings.python} --with {shlex.quote(pins)}"
    return f"{assignments(variables)} {uv} {command}".strip()


def _flags(request: BisectRequest) -> Iterable[str]:
    for name in ("good", "bad", "measure", "match", "timeout"):
        if value := getattr(request, name):
            yield f"--{name}={value}"
    yield from (f"--requires={_as_typed(line)}" for line in request.requires)
    yield from [f"--python_version={request.python}"] * bool(request.python)
    yield from [f"--cuda_major_version={request.cuda_major}"] * bool(request.cuda_major)
    yield from ["--every_release"] * request.every_release


def _as_typed(requirement: str) -> str:
    return re.sub(r"^(-r )?file://.*/", "./", requirement)


def _block(lines: Iterable[str], language: str = "text") -> list[str]:
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return ["", fence + language, text, fence, ""]


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]])", r"\\\1", text)
