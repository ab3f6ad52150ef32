"""Whether what the user will import does import: JAX's modules, and the libraries that use JAX."""

import functools
import re
from collections.abc import Mapping, Sequence

from packaging.utils import canonicalize_name

from jaxwright.checks.doctor import causes
from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.doctor.session import PUBLIC_MODULES, Run, Session
from jaxwright.checks.inspection.findings import Finding, SetVariable, Unexplained
from jaxwright.checks.inspection.installation import Installation, Package
from jaxwright.checks.inspection.plugin_checks import NO_DRIVER

_SETTINGS = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "", **NO_DRIVER}
ON_CPU = [SetVariable(*setting) for setting in _SETTINGS.items()]

_NOT_FOR_USERS = re.compile(r"_.*|tests?|docs?|examples?|benchmarks?|scripts|setup|conftest")
_MISSING_NAME = (
    r"module '(?P<module>jax[\w.]*)' has no attribute '(?P<name>\w+)'",
    r"cannot import name '(?P<name>\w+)' from '(?P<module>jax[\w.]*)'",
    r"(?:No module named '|Error: )(?P<module>jax[\w.]*)\.(?P<name>\w+)(?:'| was .*?removed)",
)


def check(doctor: DoctorContext) -> str:
    libraries = libraries_in(doctor.installation, doctor.modules)
    tried = ", ".join([f"{len(PUBLIC_MODULES)} public modules of JAX", *libraries])
    # The user's own run has tried JAX's modules, which spares a healthy install a process.
    doubtful = doctor.session.run().unimported
    if not (broken := failures(doctor.session, [*doubtful[:1], *libraries], libraries)):
        return f"These import on the CPU: {tried}."
    found = [_finding(doctor, name, libraries.get(name), run) for name, run in broken.items()]
    kind = Unexplained if any(isinstance(f, Unexplained) for f in found) else Finding
    lines = [*(finding.detail for finding in found), f"These were tried: {tried}."]
    raise kind("\n".join(lines), *(step for finding in found for step in finding.steps))


def failures(
    session: Session, modules: Sequence[str], libraries: Mapping[str, Package | None]
) -> dict[str, Run]:
    """Each module gets a process of its own, so that none hides or causes another's failure."""
    runs: dict[str, Run] = {}

    def run(module: str) -> None:
        runs[module] = session.run(*ON_CPU, module=module)

    session.context.children.in_parallel([functools.partial(run, m) for m in modules], 4)

    def counts(module: str) -> bool:
        """A library that has JAX only as an extra may lack its other extras."""
        package, failure = libraries.get(module), runs[module].failure
        is_optional = package and not _needs_jax(session.installation, package)
        return bool(failure) and not (is_optional and re.search("module named '(?!jax)", failure))

    return {module: runs[module] for module in modules if counts(module)}


def libraries_in(installation: Installation, named: Sequence[str]) -> dict[str, Package | None]:
    """By module. Those that the user `named` have no package, and so must always import."""
    found: dict[str, Package | None] = {}
    others = [p for p in installation.packages.values() if p not in installation.of_jax]
    chosen = [package for package in others if _needs_jax(installation, package, "jax")]
    waiting = [package for package in chosen if _needs_jax(installation, package)]
    while waiting:  # Many a library gets JAX only through another, as haliax does through equinox.
        name = waiting.pop().name
        users = [p for p in others if p not in chosen and _needs(installation, p, name)]
        chosen, waiting = chosen + users, waiting + users
    for package in chosen:
        found |= dict.fromkeys(_modules_of(package), package)
    return found | dict.fromkeys(named)


def missing_name(run: Run) -> str:
    """The name that was asked of JAX in vain, if that is the failure."""
    match = next(filter(None, (re.search(pattern, run.failure) for pattern in _MISSING_NAME)), None)
    return f"{match['module']}.{match['name']}" if match else ""


def _finding(doctor: DoctorContext, module: str, package: Package | None, run: Run) -> Finding:
    what = f"`import {module}` fails"
    if absent := re.search(r"No module named '(\w+)'", run.failure):
        return Finding(f"{what}, because {absent[1]} is absent. Install the package that has it.")
    if not (name := missing_name(run)):
        return causes.of_error(doctor, what, run)
    users = (p for p in causes.on_stack(doctor, run).values() if p and p.name != "jax")
    user, jax = next(users, package or module), doctor.installation.packages["jax"]
    return Unexplained(f"{what}: {run.failure}\n{user} uses {name}, which {jax} does not have.")


def _needs_jax(installation: Installation, package: Package, extra: str = "") -> bool:
    if "jax" not in package.metadata.partition("\n\n")[0].lower():  # Parsing is slow.
        return False
    return any(r.name.lower() in ("jax", "jaxlib") for r in installation.needs_of(package, extra))


def _needs(installation: Installation, package: Package, name: str) -> bool:
    return any(canonicalize_name(r.name) == name for r in installation.needs_of(package))


def _modules_of(package: Package) -> list[str]:
    """Its outermost modules, and a part for JAX that they may load lazily."""
    paths = (re.fullmatch(r"([\w/]+?)(/__init__)?\.py", file.name) for file in package.files)
    names = {
        path[1].replace("/", ".") for path in paths if path and (path[2] or "/" not in path[1])
    }
    names = {n for n in names if not any(map(_NOT_FOR_USERS.fullmatch, n.split(".")))}
    names = names or {*package.read("top_level.txt").split()}  # As for an editable install.
    depth = min((name.count(".") for name in names), default=0)
    outermost = {name for name in names if name.count(".") == depth}
    lazy = {name for name in names if name.endswith(".substrates.jax")}
    return sorted((outermost & {package.module} or outermost) | lazy)
