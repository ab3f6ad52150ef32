"""`--install`: brings an environment's copy of each wheel up to date, and proves that it is used.

An installer unpacks a whole wheel again, 300 MB for an edit to one line. So where the wheel is
installed already, its RECORD says which files differ, and only those are written.
"""

import json
from collections.abc import Sequence
from importlib.metadata import Distribution
from pathlib import Path
from urllib.parse import unquote

from jaxwright.delivery import tree
from jaxwright.errors import JaxwrightError
from jaxwright.host import process
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest
from jaxwright.host.pythons import Interpreter
from jaxwright.wheel.archive import Archive, Member, is_safe_name, parse_record, record_of
from jaxwright.wheel.info import WheelInfo

_IMPORT = """\
import importlib, sys
for name in sys.argv[1:]:
    module = importlib.import_module(name + ".version")
    print("\\nimported", name, module.__version__, module.__file__)
"""


def install_wheels(context: Context, environment: Interpreter, paths: Sequence[Path]) -> None:
    wheels = [WheelInfo.of(path) for path in paths]
    root = Path(environment.site_packages)
    with context.locked(context.cache / "installs" / short_digest(str(root)), root):
        for wheel in wheels:
            how = _update(environment, wheel) or by_uv(context, environment, wheel.archive.path)
            context.console.say(f"{wheel.name} {wheel.version}: {how}")
        confirm(context, environment, {root: wheels})


def by_uv(context: Context, environment: Interpreter, *what: str | Path) -> str:
    from jaxwright.downloads.uv import Uv

    options = [f"--python={environment.executable}", "--no-deps", "--reinstall", "--no-cache"]
    with context.scratch() as scratch:
        uv = Uv(context, {"TMPDIR": str(scratch)}, ("--offline",))
        result = uv.resolve("install", *options, *what, cwd=scratch)
    if result.status:
        raise JaxwrightError(f"{what[-1]} could not be installed:\n{result.last_lines(6)}")
    return "installed"


def confirm(
    context: Context, environment: Interpreter, places: dict[Path, list[WheelInfo]]
) -> None:
    """Imports as the user's program will, so that PYTHONPATH or a stray folder is caught."""
    expected = {
        wheel.project.package.replace("/", "."): (wheel, root / wheel.project.version_file)
        for root, wheels in places.items()
        for wheel in wheels
        if wheel.project
    }
    if not expected:
        return
    command: process.Command = [environment.executable, "-B", "-c", _IMPORT, *expected]
    result = context.run(command, cwd=environment.executable.parent, timeout=120)
    if result.status:
        raise JaxwrightError(
            f"The new build is installed, but does not import:\n{result.last_lines(4)}"
        )
    for line in (line for line in result.output.splitlines() if line.startswith("imported ")):
        _, module, version, file = line.split(" ", 3)
        wheel, path = expected[module]
        if version != str(wheel.version) or not path.samefile(file):
            raise JaxwrightError(
                f"{wheel.name} is installed, but Python imports {version} from {file}.",
                "Remove that copy, or take its folder off PYTHONPATH.",
            )
    context.console.say(f"{environment.executable} imports the new build.")
    _check_jax(context, environment, next(iter(expected.values()))[0].version.base_version)


def _check_jax(context: Context, environment: Interpreter, release: str) -> None:
    jax = next(iter(environment.installed("jax")), None)
    if jax is None:
        context.console.warn(f"The environment has no jax. Run there: pip install jax=={release}")
    elif jax.version.partition("+")[0].partition(".dev")[0] != release:
        context.console.warn(
            f"The environment has jax {jax.version}, and these wheels are {release}. If it refuses "
            f"them, install jax=={release} or build with --base_version={jax.version}."
        )


def _update(environment: Interpreter, wheel: WheelInfo) -> str | None:
    """Says what it did, or None if this is a job for a real installer."""
    root, archive = Path(environment.site_packages), wheel.archive
    found = environment.installed(wheel.name)
    text = found[0].read_text("RECORD") if len(found) == 1 else None
    if not text or is_editable(found[0]) or _has_files_elsewhere(archive):
        return None
    recorded = parse_record(archive.path, text)
    record = next((root / name for name in recorded if name.endswith(".dist-info/RECORD")), None)
    if not (record and record.is_file() and all(map(is_safe_name, recorded))):
        return None

    since = record.stat().st_ctime_ns

    def is_in_place(member: Member) -> bool:
        path = root / member.name
        if recorded.get(member.name) != member.digest or not path.is_file():
            return False
        return path.stat().st_ctime_ns < since or member.matches(path)  # It may have been edited.

    changed = [member for member in archive.members.values() if not is_in_place(member)]
    if not changed:
        return "already installed"
    origin = {"url": archive.path.absolute().as_uri(), "archive_info": {}}
    notes = {"INSTALLER": "jaxwright\n", "REQUESTED": "", "direct_url.json": json.dumps(origin)}
    added = [Member.from_bytes(f"{archive.dist_info}/{n}", t.encode()) for n, t in notes.items()]
    added.append(record_of([*archive.members.values(), *added], archive.dist_info))
    kept = {*archive.members, *(member.name for member in added)}
    # Bytecode goes with its source. The new RECORD comes last, as it vouches for the rest.
    stale = [name for name in recorded if name not in kept and not name.endswith(".pyc")]
    tree.update(root, [*changed, *added], stale)
    count = sum(member.name in archive.payload() for member in changed)
    return f"{count} file{'s' * (count != 1)} replaced"


def is_editable(distribution: Distribution, folder: Path | None = None) -> bool:
    try:
        origin = json.loads(distribution.read_text("direct_url.json") or "")
        return bool(origin["dir_info"]["editable"]) and (
            folder is None or unquote(origin["url"]) == unquote(folder.as_uri())
        )
    except (KeyError, TypeError, ValueError):
        return False


def _has_files_elsewhere(wheel: Archive) -> bool:
    entry_points = wheel.info("entry_points.txt")
    has_scripts = bool(entry_points and "_scripts]" in entry_points.text())
    return has_scripts or any(name.partition("/")[0].endswith(".data") for name in wheel.members)
