"""`--install`: brings an environment up to date, and proves that it imports the new build."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from jaxwright.errors import JaxwrightError
from jaxwright.host import process
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest
from jaxwright.host.pythons import Interpreter
from jaxwright.jax_wheels.checkout.checkout import Checkout
from jaxwright.pipeline import site_packages
from jaxwright.wheel.distributions import DISTRIBUTIONS, Kind
from jaxwright.wheel.info import WheelInfo

_IMPORT = """\
import importlib, sys
for name in sys.argv[1:]:
    module = importlib.import_module(name + ".version")
    print("\\nimported", name, module.__version__, module.__file__)
"""
_NOT_INSTALLED = 3
_IMPORT_JAX = f"""\
import importlib.util, os, sys
spec, wanted = importlib.util.find_spec("jax"), os.path.join(sys.argv[1], "jax/__init__.py")
if sys.argv[1] and os.path.realpath(spec and spec.origin or "") != os.path.realpath(wanted):
    sys.exit({_NOT_INSTALLED})
try:
    import jax
except ModuleNotFoundError as error:
    if error.name.startswith("jax"):
        raise
    print("missing", error.name)
    sys.exit({_NOT_INSTALLED})
"""


def install_wheels(
    context: Context, environment: Interpreter, wheels: Mapping[Path, Path | None]
) -> list[WheelInfo]:
    """`wheels` has each wheel's file, and its folder if the install is to be editable."""
    root, places = Path(environment.site_packages), []
    with context.locked(context.cache / "installs" / short_digest(str(root)), root):
        for path, folder in wheels.items():
            wheel = WheelInfo.of(path)
            how = site_packages.install(context, environment, wheel, folder)
            context.console.say(f"{wheel.name} {wheel.version}: {how}")
            places.append((wheel, folder or root))
        _confirm(context, environment, places)
    installed = [wheel for wheel, _ in places]
    _warn_of_others(context, environment, installed)
    return installed


def _warn_of_others(context: Context, environment: Interpreter, new: Sequence[WheelInfo]) -> None:
    """JAX compares only the leading numbers, so it would load another nightly's plugin."""
    versions = {wheel.version.public for wheel in new if wheel.project}
    for project in DISTRIBUTIONS if versions else ():
        for found in environment.installed(project.name):
            if found.version.partition("+")[0] not in versions:
                flag = "--enable_cuda" if project.cuda_major else "jaxlib in --wheels"
                context.console.warn(
                    f"The environment still has {project.name} {found.version}, which does not "
                    f"fit {min(versions)}. Build with {flag}, or uninstall it."
                )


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


def check_jax(
    context: Context, environment: Interpreter, wheels: Sequence[WheelInfo], nightly: Path | None
) -> None:
    """`nightly` is the `jax` wheel of the nightly that the wheels are built on."""
    version = next(wheel.version for wheel in wheels if wheel.project)
    jax, release = next(iter(environment.installed("jax")), None), version.base_version
    wanted = str(nightly or f"jax=={release}")
    command = _pip_install(environment, wanted, *_with_cuda(wheels))
    if jax is None:
        context.console.warn(f"The environment has no jax. Run: {command}")
    elif jax.version.partition("+")[0].partition(".dev")[0] != release:
        context.console.warn(
            f"The environment has jax {jax.version}, and these wheels are {version.public}. If it "
            f"refuses them, build with --base_version={jax.version}, or run: {command}"
        )
    elif next(Path(environment.site_packages).glob("jax-*.dist-info/jaxwright.json"), None):
        again = _pip_install(environment, "--force-reinstall", "--no-deps", wanted)
        context.console.warn(
            f"The environment's jax {jax.version} has the changes of an earlier build. To drop "
            f"them, run: {again}"
        )


def check_own_jax(
    context: Context, environment: Interpreter, wheels: Sequence[WheelInfo], editable: Path | None
) -> None:
    """Say whether `import jax` runs the wheel among these."""
    result = _import_jax(context, environment, str(editable or environment.site_packages))
    if result.status == 0:
        context.console.say("`import jax` works, and runs the new build.")
    elif "missing " in result.output:  # The installed jax meets this, so pip adds what it needs.
        command = _pip_install(environment, "jax", *_with_cuda(wheels))
        context.console.warn(f"The environment lacks packages that jax needs. Run: {command}")
    else:
        raise JaxwrightError(
            "jax is installed, but Python imports another copy.",
            "Remove that copy, or take its folder off PYTHONPATH.",
        )


def _import_jax(context: Context, environment: Interpreter, root: str) -> process.ProcessResult:
    command = [str(environment.executable), "-c", _IMPORT_JAX, root]
    result = context.run(command, cwd=environment.executable.parent, timeout=300)
    if result.status not in (0, _NOT_INSTALLED):
        raise JaxwrightError(
            f"The wheels are installed, but `import jax` fails:\n{result.last_lines(4)}"
        )
    return result


def check_checkouts_jax(
    context: Context, environment: Interpreter, wheels: Sequence[WheelInfo], checkout: Checkout
) -> None:
    """Say whether `import jax` runs the checkout's code, in place or from a wheel among these."""
    root = str(checkout.copied_from or checkout.root)
    result = _import_jax(context, environment, "" if any(w.name == "jax" for w in wheels) else root)
    if result.status == 0:
        context.console.say("`import jax` works, and runs the checkout's code.")
        return
    words = ["-e", root, *_with_cuda(wheels)]
    version = next(wheel.version for wheel in wheels if wheel.project)
    if checkout.oldest_jaxlib and version < checkout.oldest_jaxlib:
        # pip would replace a jaxlib that the checkout's setup.py does not accept.
        missing = re.findall(r"(?m)^missing (\w+)", result.output)
        words = missing or ["--no-deps", *words[:2]]
    context.console.note(f"To run the checkout's jax, once:\n  {_pip_install(environment, *words)}")


def _with_cuda(wheels: Sequence[WheelInfo]) -> list[str]:
    """The installed wheel meets this, so pip adds only NVIDIA's libraries."""
    return [f"{w.name}[with-cuda]" for w in wheels if w.project and w.project.kind is Kind.KERNELS]


def _pip_install(environment: Interpreter, *words: str) -> str:
    python = str(environment.executable)
    if environment.installed("pip"):
        return shlex.join([python, "-m", "pip", "install", *words])
    return shlex.join(["uv", "pip", "install", f"--python={python}", *words])
