"""Finds the smallest change to packages that works: the resolver proposes, and a trial decides."""

import datetime
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxwright.checks.doctor import causes, imports
from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.doctor.session import Run, Session
from jaxwright.checks.inspection.findings import (
    Finding,
    Install,
    Unexplained,
    VariableStep,
    changed,
)
from jaxwright.checks.inspection.installation import Package
from jaxwright.checks.inspection.prober import TimedOut
from jaxwright.checks.inspection.scheduler import Outcome
from jaxwright.errors import JaxwrightError
from jaxwright.frozen import frozen
from jaxwright.scratch import UnresolvableError
from jaxwright.scratch.overlay import Overlay

_MOST_TRIALS = 16
_IMPORTS = ("runtime.import", "imports.modules")
_FOR_GPUS = ("nvidia-", "jax-cuda")  # Gigabytes, which a trial on the CPU would not judge.
_NOW = datetime.datetime.now(datetime.UTC)


@frozen
class Trial:
    wanted: Sequence[str]
    changes: Mapping[str, Version]
    failures: Mapping[str, Run]  # By module. Where "jax" fails, nothing else was tried.


def with_tried_fix(doctor: DoctorContext, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
    """Puts what the search finds in place of the checks' own guesses at versions."""
    failed = {i: f for i, f in outcomes.items() if isinstance(f, Finding) and f.status == "fail"}
    steps = [step for finding in failed.values() for step in finding.steps]
    guesses = list(dict.fromkeys(s.requirement for s in steps if isinstance(s, Install)))
    ids = [i for i, f in failed.items() if any(isinstance(s, Install) for s in f.steps)]
    ids += [i for i in _IMPORTS if i not in ids and isinstance(failed.get(i), Unexplained)]
    if not ids:
        return dict(outcomes)
    found, settings = None, [step for step in steps if isinstance(step, VariableStep)]
    if any(not isinstance(step, Install | VariableStep) for step in steps):
        remark = "No change of versions was tried, because the other fixes must come first."
    elif guesses and any(package.conda for package in doctor.installation.of_jax):
        remark = "This fix was not tried, because conda's own solver chooses the versions."
    else:
        try:
            with doctor.session.context.console.step("Looking for versions that work together"):
                found, remark = _Search(doctor, settings).advice(guesses)
        except (JaxwrightError, TimedOut) as error:
            remark = f"Nothing was tried. {getattr(error, 'message', error)}"
    for id in ids:
        old, detail = failed[id], failed[id].detail
        if found is not None:
            old.steps = (*(s for s in old.steps if not isinstance(s, Install)), *found)
        detail = detail.replace(f"\n{causes.UNKNOWN}", "") if found else detail
        old.detail = f"{detail}\n{remark}" if id == ids[0] else detail
    return dict(outcomes)


@dataclass
class _Search:
    doctor: DoctorContext
    settings: Sequence[VariableStep]  # Those that other fixes advise.
    conflict: str = ""  # The resolver's first refusal.
    tried: dict[frozenset[tuple[str, Version]], Session] = field(default_factory=dict)

    def __post_init__(self) -> None:
        session, self.installation = self.doctor.session, self.doctor.installation
        self.packages = self.installation.packages
        self.libraries = imports.libraries_in(self.installation, self.doctor.modules)
        python, path = self.installation.python, self.installation.search_path
        self.overlay = Overlay.on(session.context, python, path, session.scratch)
        self.published = functools.cache(self.overlay.published)

    def advice(self, guesses: Sequence[str]) -> tuple[list[Install], str]:
        if not self.published("jax"):
            raise JaxwrightError("The package index in pip's settings does not offer jax.")
        before = self._failures({}) if "jax" in self.packages else {"jax": Run("It is absent.")}
        best: Trial | None = Trial((), {}, before)
        if guesses:  # Else the resolver's own choice, or else the JAX of the newest wheel.
            newest = max(Version(p.release) for p in self.installation.of_jax if p.is_jax_own)
            trials = map(self._trial, (guesses, [], [f"jax=={newest}"]))
            best = next((trial for trial in trials if trial and trial.changes), None)
        if not best:
            said = "No versions suit every package. Upgrade or remove the one that is in the way."
            return [], f"{said}\n{self.conflict}"
        seen: set[str] = set()
        while module := next((name for name in best.failures if name not in seen), None):
            seen.add(module)
            best = self._mended(best, module) or best
        if not best.changes or ("jax" not in before and best.failures.keys() - before.keys()):
            return [], "No versions were found that work better, within what your packages allow."
        bounds = {_name(w): w for w in best.wanted if re.fullmatch(r"(?!jax<)[\w-]+<[\d.]+", w)}
        fix = [Install(bounds.get(name, f"{name}=={v}")) for name, v in best.changes.items()]
        return fix, self._account(best, [m for m in before if m not in best.failures])

    def _account(self, best: Trial, mended: Sequence[str]) -> str:
        if all(name.startswith(_FOR_GPUS) for name in best.changes):
            return "The index has these versions. The fix was not tried, because that needs a GPU."
        names = [p.name for module in mended if (p := self.libraries.get(module))]
        names = list(dict.fromkeys([*best.changes, *names, "jax"]))
        versions = {name: p.version for name, p in self.packages.items()} | dict(best.changes)
        together = ", ".join(f"{n} {versions[n]}" for n in names if not n.startswith(_FOR_GPUS))
        said = "This fix was tried on the CPU, in a scratch environment."
        if left := ", ".join(best.failures):
            return f"{said} With it, these still fail: {left}."
        return f"{said}\nThese versions work together: {together}."

    def _mended(self, start: Trial, module: str) -> Trial | None:
        def with_more(more: Sequence[str]) -> Trial | None:
            kept = [w for w in start.wanted if _name(w) not in map(_name, more)]
            return self._trial([*kept, *more], module) if more else None

        def is_better(trial: Trial | None) -> bool:
            if trial and module == "jax":  # Nobody knows which libraries worked, so all must.
                return not (trial.failures if "jax" in trial.changes else "jax" in trial.failures)
            return trial is not None and trial.failures.keys() <= start.failures.keys() - {module}

        run = start.failures[module]
        if found := next(filter(is_better, map(with_more, self._candidates(module, run))), None):
            return found
        # JAX moves last: back to the newest release that has the missing name, or else forward.
        name, best = imports.missing_name(run).rpartition(".")[2], None
        older = _bounds_below(Version(self.packages["jax"].release)) if name else []
        while older:
            middle = (len(older) - 1) // 2
            trial = with_more([f"jax<{older[middle]}"])
            best = trial if is_better(trial) else best
            failure = trial.failures[module].failure if trial and module in trial.failures else ""
            is_too_new = name in failure or "removed" in failure
            older = older[middle + 1 :] if is_too_new else older[:middle]
        if best or not (name or module.partition(".")[0] == "jax"):
            return best
        return next(filter(is_better, [with_more([f"jax>{self.packages['jax'].release}"])]), None)

    def _candidates(self, module: str, run: Run) -> Iterator[list[str]]:
        """Changes that leave JAX as it is. Those come first that put back what has moved."""
        named = [
            p
            for p in self.packages.values()
            if re.search(rf"'{p.module}\b|\b{p.module}\.", run.failure)
        ]
        stack = filter(None, causes.on_stack(self.doctor, run).values())
        suspects = [p for p in dict.fromkeys([*named, *stack]) if not p.is_jax_own][:3]
        day, library = self._day_of(self.packages.get("jax")), self.libraries.get(module)
        yield from (self._put_back(package, day) for package in suspects)
        for when in (day, day and day + datetime.timedelta(90), None):
            for package in suspects:
                if (version := self._version_on(package, when)) > package.version:
                    yield [f"{package.name}=={version}"]
        yield from (self._put_back(package, self._day_of(library)) for package in suspects)
        if not imports.missing_name(run):
            yield [w for p in self.installation.dependencies for w in self._put_back(p, day)]

    def _day_of(self, package: Package | None) -> datetime.datetime | None:
        found = package and self.published(f"{package.name}=={package.release}", _NOW)
        return found.time + datetime.timedelta(2) if found and found.time else None

    def _version_on(self, package: Package, day: datetime.datetime | None) -> Version:
        """Only from the server that has the installed one: a namesake may be a stranger's."""
        if not package.is_from_index or not (found := self.published(package.name, day)):
            return package.version
        if package not in self.installation.dependencies:
            own = self.published(f"{package.name}=={package.version}")
            return found.version if own and own.server == found.server else package.version
        return found.version

    def _put_back(self, package: Package, day: datetime.datetime | None) -> list[str]:
        """To the newest release of the series that was current on that day."""
        if not day or (then := self._version_on(package, day)) >= package.version:
            return []
        if then.major < package.version.major:
            return [f"{package.name}<{then.major + 1}"]
        is_same = then.minor == package.version.minor
        return [f"{package.name}{f'=={then}' if is_same else f'<{then.major}.{then.minor + 1}'}"]

    def _trial(self, wanted: Sequence[str], first: str = "jax") -> Trial | None:
        try:
            changes = self._resolve(wanted)
            if "jaxlib" in changes and (wheels := [p for p in self.packages if "jax-cuda" in p]):
                extra = "[with-cuda]" * bool(self.installation.of_nvidia)
                names = [name + extra * name.endswith("plugin") for name in wheels]
                kept = [w for w in wanted if _name(w) not in wheels]
                changes = self._resolve([*kept, *(f"{n}=={changes['jaxlib']}" for n in names)])
            is_spent = len(self.tried) > _MOST_TRIALS
            return None if is_spent else Trial(wanted, changes, self._failures(changes, first))
        except UnresolvableError as error:
            self.conflict = self.conflict or error.message
            return None

    def _resolve(self, wanted: Sequence[str]) -> dict[str, Version]:
        """Packages outside the closure only constrain it, so no index is asked for their names."""
        names, jax = {*map(_name, wanted)}, self.packages.get("jax")
        wanted = [
            *wanted,
            "jaxlib",
            *([f"jax=={jax.version}"] if jax and "jax" not in names else []),
        ]
        closure = self.installation.with_dependencies([*map(_name, wanted)])
        constraints = [
            f"{p.name}=={p.version}"
            for p in closure
            if p.version.local or not (p.is_from_index or p.name in names)
        ]
        for package in (p for p in self.packages.values() if p not in closure and not p.is_jax_own):
            for need in self.installation.needs_of(package):
                held = self.packages.get(name := canonicalize_name(need.name))
                # A conflict that has nothing to do with the fault must not block its fix.
                if held and (
                    name in names or held.is_jax_own or need.specifier.contains(held.version, True)
                ):
                    constraints.append(f"{name}{need.specifier}")
        installed = {p.name: (p.version, p.metadata) for p in self.packages.values() if p.metadata}
        return self.overlay.changes(wanted, constraints, installed)

    def _failures(self, changes: Mapping[str, Version], first: str = "jax") -> dict[str, Run]:
        """If `first` still fails, the other libraries are not tried."""
        changes = {name: v for name, v in changes.items() if not name.startswith(_FOR_GPUS)}
        if (key := frozenset(changes.items())) not in self.tried:
            session = self.doctor.session
            if changes or self.settings:
                context = session.context
                context = replace(context, environ=changed(context.environ, *self.settings))
                python = [self.overlay.python_with(changes), *session.python[1:]]
                session = replace(session, context=context, python=python)
            self.tried[key] = session
        if (run := (session := self.tried[key]).run(*imports.ON_CPU)).failure:
            return {"jax": run}
        modules = [*run.unimported[:1], *self.libraries]
        found = imports.failures(session, [first] * (first in modules), self.libraries)
        return found or imports.failures(session, modules, self.libraries)


def _name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def _bounds_below(jax: Version) -> list[Version]:
    """Newest first: the release before, the end of each earlier series, and steps through 0.4."""
    bounds = [f"0.{minor}" for minor in range(jax.minor, 4, -1)] + ["0.4.36", "0.4.31", "0.4.24"]
    return [jax, *(bound for bound in map(Version, bounds) if bound < jax)]
