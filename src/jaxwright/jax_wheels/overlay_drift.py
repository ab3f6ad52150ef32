"""Warns of an overlay file that was evidently made from another release than its base."""

import ast
import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path

from jaxwright.errors import BadWheelError
from jaxwright.host.context import Context
from jaxwright.jax_wheels.plan import JaxWheel, Layered, Plan
from jaxwright.wheel.archive import MAX_READ_SIZE, Archive, read_wheel

_OTHERS_READ, _FILES_NAMED = 4, 3
_COUNTER = re.compile(rb"(?m)^(_\w*version) = (\d+|['\"][\d.]+['\"])\s*(?:#.*)?$")


def warn(context: Context, plan: Plan, recipe: Layered | JaxWheel, base_path: Path) -> None:
    own = {file.source for file in plan.facts.overlay_files}
    files = [f for f in recipe.overlay if f.installed_path.endswith(".py") and f.source in own]
    if not files:
        return
    base, found = _Base(context, recipe, read_wheel(base_path)), []
    for file in files:
        name = recipe.base.project.renames.get(file.installed_path, "")
        name = name if name in base.archive.members else file.installed_path
        if name in base.archive.members and file.source.stat().st_size <= MAX_READ_SIZE:
            found += [(file, why) for why in [base.evidence(name, file.source.read_bytes())] if why]
        if len(found) > _FILES_NAMED:
            break
    for file, why in found[:_FILES_NAMED]:
        context.console.warn(
            f"The overlay file {file.source} seems to be made from another release than "
            f"{recipe.base.version}: {why}. Pin --base_version, or keep the change as a --patch."
        )
    if len(found) > _FILES_NAMED:
        context.console.warn(f"So do more of the overlay's files for {recipe.key.name}.")


class _Base:
    def __init__(self, context: Context, recipe: Layered | JaxWheel, archive: Archive) -> None:
        self.context, self.recipe, self.archive = context, recipe, archive

    def evidence(self, name: str, mine: bytes) -> str:
        theirs = self.archive.members[name].read()
        lines, base_lines = _lines(mine), _lines(theirs)
        # An edit that only adds loses nothing of the base, and a rewrite is from no release.
        if lines >= base_lines or len(lines & base_lines) * 3 < min(len(lines), len(base_lines)):
            return ""
        for version, other in self._other_releases:
            other_lines = _lines(other.members[name].read()) if name in other.members else set()
            if other_lines and len(lines ^ other_lines) + 2 < len(lines ^ base_lines):
                return f"it is closer to that of {version}"
        counters = dict(_COUNTER.findall(theirs))
        for variable, value in _COUNTER.findall(mine):
            if counters.get(variable, value) != value:
                said = f"{variable.decode()} is {value.decode()}"
                return f"its {said}, and the base's is {counters[variable].decode()}"
        return next(self._broken_links(mine, theirs), "")

    @functools.cached_property
    def _other_releases(self) -> list[tuple[str, Archive]]:
        """Those that the cache folder has. None is downloaded for this."""
        stem, paths = self.recipe.base.project.stem, {}
        for path in sorted(self.context.cache.glob(f"bases/*/{stem}-*.whl"), key=lambda p: p.name):
            paths[path.name.split("-")[1]] = path
        paths.pop(self.recipe.base.version.public, None)
        others = []
        for version in sorted(paths, key=lambda version: ".dev" in version)[:_OTHERS_READ]:
            with contextlib.suppress(BadWheelError, OSError):
                others.append((version, read_wheel(paths[version])))
        return others

    def _broken_links(self, mine: bytes, theirs: bytes) -> Iterator[str]:
        """Yield what an edit of the base's own file would hardly do."""
        modules = {path.partition(".")[0] for path in self._installed}
        imported, defined = _outline(mine)
        base_imported, base_defined = _outline(theirs)
        for module, member in sorted(imported - base_imported):
            path = module.replace(".", "/")
            if not f"{path}/".startswith(f"{self.recipe.base.project.package}/"):
                continue
            if path not in modules and not any(m.startswith(f"{path}/") for m in modules):
                yield f"it imports {module}, which the base does not have"
            elif member and f"{path}/{member}" not in modules and self._lacks(path, member):
                yield f"it imports {module}.{member}, which the base does not have"
        if defined and len(lost := sorted(base_defined - defined)) > 1:
            yield f"it lacks the base's {', '.join(lost[:3])}"

    @functools.cached_property
    def _installed(self) -> set[str]:
        return {*self.archive.members, *(file.installed_path for file in self.recipe.overlay)}

    def _lacks(self, module: str, name: str) -> bool:
        laid_over = {file.installed_path for file in self.recipe.overlay}
        for path in {
            f"{module}.py",
            f"{module}/__init__.py",
        } & self.archive.members.keys() - laid_over:
            text = self.archive.members[path].read()
            is_package = any(other.startswith(f"{module}/{name}/") for other in self._installed)
            return not (is_package or name.encode() in text or b"import *" in text)
        return False


def _lines(source: bytes) -> set[bytes]:
    return {line.strip() for line in source.splitlines()} - {b""}


def _outline(source: bytes) -> tuple[set[tuple[str, str]], set[str]]:
    """Return what a module imports at its top, and the names that it binds there."""
    imported, defined = set[tuple[str, str]](), set[str]()
    try:
        body = ast.parse(source).body
    except (RecursionError, SyntaxError, ValueError):  # It may be for a newer Python.
        return imported, defined
    for node in body:
        if isinstance(node, ast.Import):
            imported.update((alias.name, "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imported.update((node.module, alias.name.strip("*")) for alias in node.names)
            defined.update(alias.asname for alias in node.names if alias.asname == alias.name)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Assign):
            defined.update(target.id for target in node.targets if isinstance(target, ast.Name))
    return imported, defined
