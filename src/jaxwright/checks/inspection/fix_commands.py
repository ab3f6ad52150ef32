"""Turns findings into results, whose fixes can be run in order with none undoing another."""

import shlex
from collections.abc import Mapping

from jaxwright.checks.inspection import installers
from jaxwright.checks.inspection.findings import (
    Command,
    Finding,
    PackageStep,
    SetAside,
    Step,
    VariableStep,
    changed,
    unused_name,
)
from jaxwright.checks.inspection.installation import Installation
from jaxwright.checks.inspection.scheduler import Outcome
from jaxwright.checks.report import CheckResult
from jaxwright.host.redact import redact

# `mv` cannot keep the folders that files were in.
_MOVE = (
    "import os, sys; _, folder, aside, *names = sys.argv; "
    '[os.renames(f"{folder}/{name}", f"{aside}/{name}") for name in names]'
)


def results_of(
    installation: Installation, environ: Mapping[str, str], outcomes: Mapping[str, Outcome]
) -> list[CheckResult]:
    """A step is advised once. All changes to packages go to the installer together."""
    findings = {id: found for id, found in outcomes.items() if isinstance(found, Finding)}
    changing = [
        id for id, f in findings.items() if any(isinstance(s, PackageStep) for s in f.steps)
    ]
    # What a warning asks for could stand in the way of mending a failure.
    changing = [id for id in changing if findings[id].status == "fail"] or changing
    package_steps = [s for id in changing for s in findings[id].steps if isinstance(s, PackageStep)]
    advised_by: dict[Step, str] = dict.fromkeys(package_steps, next(iter(changing), ""))

    results = []
    for id, outcome in outcomes.items():
        if isinstance(outcome, str):
            results.append(CheckResult(id, "pass", redact(outcome)))
            continue
        steps = dict.fromkeys(findings[id].steps if id in findings else ())
        new = [s for s in steps if s not in advised_by and not isinstance(s, PackageStep)]
        advised_by |= dict.fromkeys(new, id)
        earlier = dict.fromkeys(advised_by[s] for s in steps if advised_by.get(s, id) != id)
        lines = [outcome.detail, *(f"The fix of {other} mends this too." for other in earlier)]

        settings = [step for step in new if isinstance(step, VariableStep)]
        environ = changed(environ, *settings)
        commands = [_setting(name, environ) for name in dict.fromkeys(s.variable for s in settings)]
        commands += [_set_aside(installation, s) for s in new if isinstance(s, SetAside)]
        commands += [step.line for step in new if isinstance(step, Command)]
        if changing[:1] == [id]:
            installing, remarks = installers.commands_for(installation, environ, package_steps)
            commands += installing
            lines += remarks
        fix = " && ".join(commands) or outcome.fix
        results.append(CheckResult(id, outcome.status, redact("\n".join(lines)), redact(fix)))
    return results


def _setting(variable: str, environ: Mapping[str, str]) -> str:
    if variable in environ:
        return f"export {variable}={shlex.quote(environ[variable])}"
    return shlex.join(["unset", variable])


def _set_aside(installation: Installation, step: SetAside) -> str:
    if not any("/" in name for name in step.names) and len(step.names) == 1:
        path = step.folder / step.names[0]
        return shlex.join(["mv", str(path), str(unused_name(path, ".old"))])
    aside = unused_name(step.folder / "set-aside", ".old")
    words = [installation.python, "-Ic", _MOVE, step.folder, aside, *step.names]
    return shlex.join(map(str, words))
