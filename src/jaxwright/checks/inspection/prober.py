"""Runs probes in child processes, so that a crash or a hang is one answer among others."""

import json
import os
import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jaxwright.checks.report import CheckFailed, CheckSkipped, Verdict
from jaxwright.host import process
from jaxwright.host.context import Context

#: "module.function" in the probes package, and then its arguments.
Call = tuple[Any, ...]

_RUNNER = Path(__file__).with_name("probes") / "__main__.py"
_FATAL_LOG_LINE = re.compile(r"^(?:F\d{4} |\S+ \S+ F ).*?\] (.*)", re.MULTILINE)
_STACK_DUMP = "Fatal Python error: "  # faulthandler's opening words.
_FRAME = re.compile(r'^  File "(/.*)", line', re.MULTILINE)


def jax_settings() -> list[str]:
    """The user's variables that would change what a probe means."""
    names = {name for name in os.environ if name.startswith(("JAX_", "JAXLIB_"))}
    return sorted(names - {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK"})


class Crashed(CheckFailed):
    """The process died or hung."""


@dataclass(frozen=True)
class Answer:
    returned: Any = None
    verdict: Verdict | None = None
    output: str = ""  # The end of all that its process printed.
    files: Sequence[str] = ()  # The stack at a failure, innermost first.

    def value(self) -> Any:
        if self.verdict:
            raise self.verdict
        return self.returned


@dataclass(frozen=True)
class Prober:
    context: Context
    python: Sequence[str | Path]  # With its options.
    scratch: Path
    timeout: float  # For each process.
    settings: Mapping[str, str] = field(default_factory=dict)
    unset: Collection[str] = ()  # The user's variables that probes must not see.

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def ask(self, *call: Any, env: Mapping[str, str] = {}, first: Call | None = None) -> Any:
        """What one probe returns, in a process of its own."""
        return self.ask_each([call], env=env, first=first)[0].value()

    def ask_each(
        self, calls: Sequence[Call], *, env: Mapping[str, str] = {}, first: Call | None = None
    ) -> list[Answer]:
        """Shares one process, and starts another after a crash.

        `first` opens each process. If it fails, its failure is the answer to every call.
        """
        answers: list[Answer] = []
        while remaining := list(calls[len(answers) :]):
            given = self._run([first, *remaining] if first else remaining, env)
            if first and (opening := given.pop(0)).verdict:
                given = [opening] * len(remaining)
            answers += given
        return answers

    def _run(self, calls: Sequence[Call], env: Mapping[str, str]) -> list[Answer]:
        """At least one answer."""
        folder = self.new_folder()
        settings = {
            # None of the user's caches is read or written.
            "JAX_ENABLE_COMPILATION_CACHE": "false",
            "XDG_CACHE_HOME": str(self.scratch / "cache"),
            "CUDA_CACHE_PATH": str(self.scratch / "cache" / "cuda"),
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            # Never left to JAX, which would take hold of every accelerator.
            "JAX_PLATFORMS": "cpu",
            **self.settings,
            **env,
        }
        unset = [name for name in self.unset if name not in settings]
        (folder / "request.json").write_text(json.dumps({"calls": calls, "unset": unset}))
        self.context.console.detail(f"Probing: {', '.join(call[0] for call in calls)}")
        command = [*self.python, _RUNNER, folder]
        result = self.context.run(command, cwd=folder, env=settings, timeout=self.timeout)

        file = folder / "answers.jsonl"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        answers = [_answer(json.loads(line), result.output) for line in lines]
        if result.status or len(answers) < len(calls):
            when = " on its way out" if len(answers) == len(calls) else ""
            answers[len(calls) - 1 :] = []
            stack = _FRAME.findall(result.output.partition(_STACK_DUMP)[2])
            answers.append(Answer(None, _crash(result, when), result.output, stack))
        return answers


def _answer(fields: Mapping[str, Any], output: str) -> Answer:
    if "error" in fields:
        return Answer(None, CheckFailed(fields["error"]), output, fields["files"])
    if "skip" in fields:
        return Answer(None, CheckSkipped(fields["skip"]), output)
    return Answer(fields["value"], None, output)


def _crash(result: process.Result, when: str) -> Crashed:
    # XLA follows the line that matters with a stack trace.
    fatal = _FATAL_LOG_LINE.search(result.output)
    before_dump = replace(result, output=result.output.partition(_STACK_DUMP)[0])
    said = fatal[1] if fatal else before_dump.last_lines(3)
    lines = [f"Python {result.ending}{when}", *(line[:400] for line in said.splitlines())]
    return Crashed("\n".join(lines))
