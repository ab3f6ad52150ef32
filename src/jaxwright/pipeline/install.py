"""`--install`: brings an environment up to date, and proves that it imports the new build."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from jaxwright.errors import JaxwrightError
from jaxwright.frozen import frozen
from jaxwright.host import process
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest
from jaxwright.host.pythons import Interpreter
from jaxwright.pipeline import site_packages, undo
from jaxwright.pipeline.built import MatchingJax
from jaxwright.wheel.distributions import DISTRIBUTIONS, Kind
from jaxwright.wheel.info import WheelInfo

_IMPORT = """\
import atexit, gc, importlib, importlib.util, sys
gc.disable()  # Collecting would take a fifth of the time.
atexit.register(gc.freeze)
for name in sys.argv[1:]:
    module = importlib.import_module(name + ".version")
    print("\\nimported", name, module.__version__, module.__file__, flush=True)
spec = importlib.util.find_spec("jax")
if spec and spec.origin:
    print("\\nfound", spec.origin, flush=True)
    import jax
"""


@frozen
class _Trial:
    """What a Python of the environment imports, with the variables that the user's program has."""

    result: process.ProcessResult

    @classmethod
    def run(cls, context: Context, environment: Interpreter, modules: Sequence[str]) -> "_Trial":
        command: process.Command = [environment.executable, "-c", _IMPORT, *modules]
        return cls(context.run(command, cwd=environment.executable.parent, timeout=300))

    @property
    def imported(self) -> list[tuple[str, str, str]]:
        return re.findall(r"(?m)^imported (\S+) (\S+) (.*)", self.result.output)

    @property
    def jax_folder(self) -> Path | None:
        """The folder that `jax` is found in, if there is a jax."""
        found = re.search(r"(?m)^found (.*)", self.result.output)
        return Path(found[1]).resolve().parents[1] if found else None

    @property
    def missing(self) -> str | None:
        """A package that JAX needs and that the environment lacks."""
        found = re.search(
            r"ModuleNotFoundError: No module named '(?!jax\b)(\w+)'", self.result.output
        )
        return found[1] if found and self.jax_folder else None


def to_update(environment: Interpreter, earlier: Mapping[str, Path]) -> list[Path]:
    """An earlier wheel may be anything, such as a plugin that replaces the CPU. It only updates."""
    return [path for name, path in earlier.items() if site_packages.has(environment, name)]


def install(
    context: Context, environment: Interpreter, files: Mapping[Path, Path | None], jax: MatchingJax
) -> None:
    """`files` has each wheel's file, and its folder if the install is to be editable."""
    root = Path(environment.site_packages)
    wheels = [(WheelInfo.of(path), folder) for path, folder in files.items()]
    modules = {
        wheel.project.package.replace("/", "."): (
            wheel,
            (folder or root) / wheel.project.version_file,
        )
        for wheel, folder in wheels
        if wheel.project
    }

    def install_all(changes: undo.Undo) -> list[str]:
        return [
            f"{wheel.name} {wheel.version}: "
            + site_packages.install(context, environment, wheel, folder, changes)
            for wheel, folder in wheels
        ]

    lock = context.cache / "installs" / short_digest(str(root))
    with context.locked(lock, root), undo.recording(root) as changes:
        lines = install_all(changes)
        trial = _Trial.run(context, environment, [*modules])
        if trial.result.status and changes:
            changes.restore()
            earlier = _Trial.run(context, environment, [])
            if earlier.jax_folder and not earlier.result.status:
                raise JaxwrightError(
                    f"With the new build, `import jax` fails:\n{trial.result.last_lines(4)}",
                    "The environment is back as it was.",
                )
            install_all(changes)  # It did not work before either.
    context.console.say(*lines)
    _confirm(context, environment, trial, modules)

    installed = [wheel for wheel, _ in wheels]
    _warn_of_others(context, environment, installed)
    own = next((folder or root for w, folder in wheels if w.name == "jax"), None)
    if own:
        _on_own_jax(context, environment, installed, trial, own)
    elif modules and jax.checkout:
        _on_checkouts_jax(context, environment, installed, trial, jax)
    elif modules:
        _on_published_jax(context, environment, installed, trial, jax.nightly)


def _confirm(
    context: Context,
    environment: Interpreter,
    trial: _Trial,
    modules: Mapping[str, tuple[WheelInfo, Path]],
) -> None:
    """PYTHONPATH or a stray folder can hide what was installed."""
    for module, version, file in trial.imported:
        wheel, path = modules[module]
        if version != str(wheel.version) or not path.samefile(file):
            raise JaxwrightError(
                f"{wheel.name} is installed, but Python imports {version} from {file}.",
                "Remove that copy, or take its folder off PYTHONPATH.",
            )
    if len(trial.imported) < len(modules):
        raise JaxwrightError(
            f"The new build is installed, but does not import:\n{trial.result.last_lines(4)}"
        )
    if modules:
        context.console.say(f"{environment.executable} imports the new build.")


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


def _on_own_jax(
    context: Context,
    environment: Interpreter,
    wheels: Sequence[WheelInfo],
    trial: _Trial,
    own: Path,
) -> None:
    if trial.jax_folder != own.resolve():
        raise JaxwrightError(
            "jax is installed, but Python imports another copy.",
            "Remove that copy, or take its folder off PYTHONPATH.",
        )
    if trial.missing:  # The installed jax meets this, so pip adds what it needs.
        command = _pip_install(environment, "jax", *_with_cuda(wheels))
        context.console.warn(f"The environment lacks packages that jax needs. Run: {command}")
    else:
        _require_jax_imports(trial)
        context.console.say("`import jax` works, and runs the new build.")


def _on_checkouts_jax(
    context: Context,
    environment: Interpreter,
    wheels: Sequence[WheelInfo],
    trial: _Trial,
    jax: MatchingJax,
) -> None:
    assert jax.checkout is not None
    is_in_use = trial.jax_folder == jax.checkout.resolve()
    if is_in_use and not trial.missing:
        _require_jax_imports(trial)
        context.console.say("`import jax` works, and runs the checkout's code.")
        return
    words = ["-e", str(jax.checkout), *_with_cuda(wheels)]
    version = next(wheel.version for wheel in wheels if wheel.project)
    if jax.oldest_jaxlib and version < jax.oldest_jaxlib:
        # pip would replace a jaxlib that the checkout's setup.py does not accept.
        words = [trial.missing] if is_in_use and trial.missing else ["--no-deps", *words[:2]]
    context.console.note(f"To run the checkout's jax, once:\n  {_pip_install(environment, *words)}")


def _on_published_jax(
    context: Context,
    environment: Interpreter,
    wheels: Sequence[WheelInfo],
    trial: _Trial,
    nightly: Path | None,
) -> None:
    """`nightly` is the `jax` wheel of the nightly that the wheels are built on."""
    version = next(wheel.version for wheel in wheels if wheel.project)
    wanted = str(nightly or f"jax=={version.base_version}")
    command = _pip_install(environment, wanted, *_with_cuda(wheels))
    if not trial.jax_folder:
        context.console.warn(f"The environment has no jax. Run: {command}")
    elif trial.result.status:
        context.console.warn(
            f"`import jax` fails, and it did before:\n{trial.result.last_lines(1)}\nRun: {command}"
        )
    elif next(Path(environment.site_packages).glob("jax-*.dist-info/jaxwright.json"), None):
        again = _pip_install(environment, "--force-reinstall", "--no-deps", wanted)
        context.console.warn(
            f"The environment's jax has the changes of an earlier build. To drop them, run: {again}"
        )


def _require_jax_imports(trial: _Trial) -> None:
    if trial.result.status:
        raise JaxwrightError(
            f"The wheels are installed, but `import jax` fails:\n{trial.result.last_lines(4)}"
        )


def _with_cuda(wheels: Sequence[WheelInfo]) -> list[str]:
    """The installed wheel meets this, so pip adds only NVIDIA's libraries."""
    return [f"{w.name}[with-cuda]" for w in wheels if w.project and w.project.kind is Kind.KERNELS]


def _pip_install(environment: Interpreter, *words: str) -> str:
    python = str(environment.executable)
    if environment.installed("pip"):
        return shlex.join([python, "-m", "pip", "install", *words])
    return shlex.join(["uv", "pip", "install", f"--python={python}", *words])
