"""`--install`: brings an environment up to date, and proves that it imports the new build."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from jaxwright.delivery import site_packages
from jaxwright.errors import JaxwrightError
from jaxwright.host import process
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest
from jaxwright.host.pythons import Interpreter
from jaxwright.wheel.info import WheelInfo

_IMPORT = """\
import importlib, sys
for name in sys.argv[1:]:
    module = importlib.import_module(name + ".version")
    print("\\nimported", name, module.__version__, module.__file__)
"""


def install_wheels(
    context: Context, environment: Interpreter, wheels: Mapping[Path, Path | None]
) -> None:
    """`wheels` has each wheel's file, and its folder if the install is to be editable."""
    root, places = Path(environment.site_packages), []
    with context.locked(context.cache / "installs" / short_digest(str(root)), root):
        for path, folder in wheels.items():
            wheel = WheelInfo.of(path)
            how = site_packages.install(context, environment, wheel, folder)
            context.console.say(f"{wheel.name} {wheel.version}: {how}")
            places.append((wheel, folder or root))
        _confirm(context, environment, places)


def _confirm(
    context: Context, environment: Interpreter, places: Sequence[tuple[WheelInfo, Path]]
) -> None:
    """Import as the user's program will, so that PYTHONPATH or a stray folder is caught."""
    expected = {
        wheel.project.package.replace("/", "."): (wheel, root / wheel.project.version_file)
        for wheel, root in places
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
