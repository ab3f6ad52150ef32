"""Runs the user's command on a build, apart from the user's environment and caches."""

import contextlib
import math
import os
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from jaxwright.bisect import hook
from jaxwright.bisect.active import ActiveEnvironment
from jaxwright.bisect.builds import Build
from jaxwright.bisect.environments import Environments
from jaxwright.bisect.ledger import Ledger
from jaxwright.bisect.outcome import HANG, NOT_INSTALLED, Outcome, symptom_of
from jaxwright.bisect.request import BUILT_IN_MEASURES, BisectRequest
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.process import Command, ProcessResult
from jaxwright.host.redact import redact
from jaxwright.scratch import Environment, Failure, UnresolvableError

_FIRST_LIMIT, _LEAST_LIMIT, _PATIENCE = 600, 30, 10
_LOG_LINES, _LOG_CHARACTERS = 100, 20_000
# With no bytecode, every run would compile JAX's sources again.
_REMOVED = ("PYTHONDONTWRITEBYTECODE", "PYTHONHOME", "JAX_COMPILATION_CACHE_DIR")
_NOT_THE_USERS = re.compile(r"^<frozen |[/\\](site-packages|lib[/\\]python3\.\d+t?|Lib)[/\\]")
_PEAK_MEMORY = (sys.executable, "-IS", str(Path(__file__).with_name("peak_memory.py")))
_PEAK_MEMORY_LINE = r"jaxwright: peak memory ([\d.]+) MB"
_REQUIRES = "Name each package that the command needs with --requires."


@dataclass
class Trials:
    context: Context
    request: BisectRequest
    environments: Environments
    ledger: Ledger
    active: ActiveEnvironment | None
    runs: list[tuple[Build, Outcome]] = field(default_factory=list)
    history: dict[Build, list[Outcome]] = field(default_factory=lambda: defaultdict(list))
    upcoming: Sequence[Build] = ()  # What the search may ask for after the next run.

    def run(self, build: Build, limit: float = math.inf) -> Outcome:
        """Run the command once more, unless an interrupted search has done so already."""
        outcome = self.ledger.find(str(build), len(self.history[build]))
        if outcome is None:
            outcome = self._run(build, min(limit, self.time_limit))
            self.ledger.watch(self._imported_files())
            self.ledger.add(str(build), outcome)
        self.history[build].append(outcome)
        self.runs.append((build, outcome))
        return outcome

    @property
    def time_limit(self) -> float:
        """A run that takes ten times as long as any that has ended is a hang."""
        if self.request.timeout:
            return self.request.timeout
        ended = [o for b, o in self.runs if o.symptom != HANG and not b.settings]
        least = _LEAST_LIMIT
        if self.request.measure or all(outcome.symptom for outcome in ended):
            least = _FIRST_LIMIT
        return max([least, *(_PATIENCE * outcome.seconds for outcome in ended)])

    def installed(self, build: Build) -> Mapping[str, str]:
        return self.history[build][0].installed

    def environment(self, build: Build) -> Environment:
        environ = {name: v for name, v in self.context.environ.items() if name not in _REMOVED}
        if self.active and build.is_users:
            return Environment(replace(self.context, environ=environ), self.active.folder)
        return Environment(
            replace(self.context, environ=environ), self.environments.get(build).folder
        )

    def execute(
        self,
        build: Build,
        command: Command,
        timeout: float,
        env: Mapping[str, str] = {},
        on_line: Callable[[str], bool] | None = None,
    ) -> ProcessResult:
        """Run any command as a trial would be run, but do not count it as one."""
        environment = self.environment(build)
        if not self.request.measure:  # Work in the background would disturb a measurement.
            self.environments.prepare(b for b in self.upcoming if not self.ledger.find(str(b), 0))
        self.upcoming = ()
        with tempfile.TemporaryDirectory(dir=self.environments.folder) as folder:
            variables = {**self._variables(build, Path(folder)), **env}
            try:
                result = environment.run(
                    command, cwd=Path.cwd(), env=variables, timeout=timeout, on_line=on_line
                )
            except OSError as error:
                raise UsageError(
                    f"The command {command[0]} cannot be started: {error.strerror}.",
                    f"Run a script as `python SCRIPT`. {_REQUIRES}",
                ) from None
            if not (build.is_users or env):
                self._check_witness(Path(folder, hook.WITNESS), environment, result)
        return result

    def _variables(self, build: Build, folder: Path) -> dict[str, str]:
        variables = {
            hook.TRIAL: str(folder),
            "PYTHONPYCACHEPREFIX": str(self.environments.bytecode),
            "XDG_CACHE_HOME": str(self.environments.folder / "cache"),
            "CUDA_CACHE_PATH": str(folder / "cuda"),
            "JAX_ENABLE_COMPILATION_CACHE": "false",
            "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "none",
            **dict(build.settings),
        }
        if build.is_users:  # We may not install the hook there.
            shutil.copyfile(hook.__file__, folder / "sitecustomize.py")
            given = self.context.environ.get("PYTHONPATH")
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), given]))
        return variables

    def _run(self, build: Build, limit: float) -> Outcome:
        try:
            if self.active and build.is_users:
                installed = self.active.packages
            else:
                installed = self.environments.get(build).installed
        except UnresolvableError as error:
            return Outcome(NOT_INSTALLED, redact(error.message), log=redact(error.message))
        measure, match = self.request.measure, self.request.match
        measurement: float | None = None
        matches = not match

        def on_line(line: str) -> bool:
            nonlocal measurement, matches
            if measure == "memory" and (peak := re.fullmatch(_PEAK_MEMORY_LINE, line)):
                measurement = float(peak[1])
                return True
            matches = matches or bool(re.search(match, line))
            if measure not in ("", *BUILT_IN_MEASURES) and (found := re.search(measure, line)):
                with contextlib.suppress(TypeError, ValueError):
                    measurement = float(found[1]) if math.isfinite(float(found[1])) else None
            return False

        command = [*(_PEAK_MEMORY if measure == "memory" else ()), *self.request.command]
        result = self.execute(build, command, limit, on_line=on_line)
        symptom = symptom_of(result, self._is_users)
        return Outcome(
            symptom,
            redact(Failure.of(result).message[:2000]) if symptom else "",
            result.seconds,
            result.seconds if measure == "time" else measurement,
            matches,
            installed,
            redact(result.last_lines(_LOG_LINES)[-_LOG_CHARACTERS:]),
        )

    def _check_witness(self, path: Path, environment: Environment, result: ProcessResult) -> None:
        """A command that uses some other JAX would give the same verdict on every release."""
        if not (path.exists() or self.runs):
            raise UsageError(
                f"The command never started the Python of the environment on trial. It "
                f"{result.ending}.\n{result.last_lines(3)}".strip(),
                f"Call it as `python`, with no folder. {_REQUIRES}",
            )
        for origin in os.fsdecode(path.read_bytes()).splitlines() if path.exists() else ():
            if origin and not Path(origin).is_relative_to(environment.folder):
                raise UsageError(
                    f"The command imports {origin}, and not the release on trial.",
                    "Take that folder out of PYTHONPATH, or run the command from another folder.",
                )

    def _is_users(self, file: str) -> bool:
        return not (_NOT_THE_USERS.search(file) or file.startswith(str(self.environments.folder)))

    def _imported_files(self) -> Iterator[Path]:
        """Each module that a trial imported has left its bytecode under a copy of its path."""
        root = self.environments.bytecode
        for parent, folders, names in os.walk(root):
            source = Path(root.anchor, Path(parent).relative_to(root))
            folders[:] = [name for name in folders if self._is_users(f"{source / name}{os.sep}")]
            yield from (source / f"{name.partition('.')[0]}.py" for name in names)


def check_start(outcome: Outcome) -> None:
    """Refuse a failure that comes before the command gets to use JAX."""
    missing = re.search(r"No module named '?(\w+)", outcome.message)
    is_direct = outcome.symptom.startswith(("ModuleNotFoundError", "exit status"))
    if missing and is_direct and missing[1] not in ("jax", "jaxlib"):
        raise UsageError(f"The command needs the module {missing[1]}.", _REQUIRES)
    if re.search(r"python[\d.]*(\.exe)?: can't open file|^SyntaxError", outcome.message, re.M):
        raise UsageError(f"The command cannot start:\n{outcome.message}")
