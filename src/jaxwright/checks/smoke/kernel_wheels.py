"""The `oldest` and `newest` groups: a kernel wheel works on both ends of the JAX that it claims."""

import functools
import itertools
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement

from jaxwright import cuda
from jaxwright.checks.inspection import integrity
from jaxwright.checks.inspection.prober import Answer, Call, Prober
from jaxwright.checks.inspection.scheduler import Check
from jaxwright.checks.report import CheckFailed, CheckSkipped, CheckWarned
from jaxwright.checks.smoke.context import lack_of_gpu, without_settings
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.scratch import Environment, UnresolvableError, version_in
from jaxwright.wheel import ffi, jax_requirements, metadata, names
from jaxwright.wheel.info import WheelInfo

ENDS = ("oldest", "newest")
_TEST_EXTRAS = ("test", "tests", "testing")
_NOT_A_LIBRARY = re.compile(r"__main__|setup|conftest|tests?|test_\w+|\w+_test|examples?")
_DRIVER = re.compile(r"(libcuda|libnvidia-[\w-]+)\.so[.\d]*: cannot open")


@frozen
class Tests:
    """A project's own."""

    command: tuple[str, ...]
    requires: tuple[str, ...]
    folder: Path  # Where they run. `{project}` in the command stands for it.


def is_kernel_wheel(wheel: WheelInfo) -> bool:
    """Native code that requires JAX, and is neither a part of JAX nor a PJRT plugin."""
    files = wheel.archive.payload()
    if wheel.project or not any(name.endswith(".so") for name in files):
        return False
    requires_jax = bool(jax_requirements.among(map(Requirement, wheel.requirements)))
    return requires_jax and (bool(_listings(wheel)) or not wheel.is_plugin)


@dataclass
class Range:
    """The wheels, and the environments that they have been installed into."""

    context: Context
    wheels: Sequence[WheelInfo]
    interpreter: Path
    scratch: Path
    device: str
    timeout: float
    tests: Tests | None
    sanitizer_variables: Mapping[str, str] = field(default_factory=dict)
    installed: dict[str, tuple[Environment, dict[str, str]]] = field(default_factory=dict)

    @property
    def on_gpu(self) -> bool:
        return self.device in ("auto", "gpu") and not lack_of_gpu(self.context, self.interpreter)

    def environment(self, end: str) -> tuple[Environment, dict[str, str]]:
        """Installs on first use, so that --only may leave out the check that would."""
        if end not in self.installed:
            environment = Environment.create(self.context, self.interpreter, self.scratch / end)
            try:
                exact = resolve(environment, self.wheels, self.tests, end, on_gpu=self.on_gpu)
                environment.install(exact)
                environment.install_files(*(wheel.archive.path for wheel in self.wheels))
            except UnresolvableError as error:
                raise CheckFailed(error.message, error.hint or "") from None
            self.installed[end] = environment, exact
        return self.installed[end]

    def ask_each(self, end: str, calls: Sequence[Call]) -> list[Answer]:
        python, plain = self.environment(end)[0].python, without_settings(self.context)
        settings = {"JAX_PLATFORMS": "cuda,cpu"} if self.on_gpu else {}
        settings |= self.sanitizer_variables
        return Prober(plain, [python], self.scratch, self.timeout, settings).ask_each(calls)

    @functools.cached_property
    def loads(self) -> dict[str, Call]:
        """A probe for each module and library, by name."""
        return {name: call for wheel in self.wheels for name, call in _loads(wheel)}


def resolve(
    environment: Environment,
    wheels: Sequence[WheelInfo],
    tests: Tests | None,
    end: str,
    *,
    on_gpu: bool,
) -> dict[str, str]:
    """Return exactly what to install beside the wheels."""
    claims = [Requirement(line) for wheel in wheels for line in wheel.requirements]
    floor = jax_requirements.lower_bound(claims) or ffi.OLDEST_JAXLIB

    def named(wheel: WheelInfo, *wanted: str) -> str:
        core = metadata.read(wheel.archive.required_info("METADATA").text())
        extras = [extra for extra in core.get("provides_extra", ()) if extra in wanted]
        return f"{wheel.name}[{','.join(extras)}] @ {wheel.archive.path.as_uri()}"

    # Our own CUDA libraries load only where JAX has a CUDA plugin. Others may load at import.
    of_cuda = [cuda.EXTRA, *[cuda.extra_for(cuda.DEFAULT_MAJOR)] * on_gpu]
    own = [named(w, "jax", *of_cuda * (on_gpu or not _listings(w))) for w in wheels]
    jax = [f"{name}>={floor}" for name in jax_requirements.NAMES]
    exact = environment.resolve([*own, *jax], oldest=end == "oldest")
    more = [*(named(wheel, *_TEST_EXTRAS) for wheel in wheels), *tests.requires] if tests else []
    if on_gpu:
        majors = [major for wheel in wheels if (major := cuda.major_of_label(wheel.version.local))]
        more.append(f"jax[cuda{next(iter(majors), cuda.DEFAULT_MAJOR)}]")
    if more:  # After JAX is chosen, which these must not move.
        exact = environment.resolve([*own, *more, *(exact[n] for n in jax_requirements.NAMES)])
    files = {names.module_of(wheel.name) for wheel in wheels}
    return {name: line for name, line in exact.items() if names.module_of(name) not in files}


def catalogue(ends: Sequence[str]) -> Iterator[Check[Range]]:
    for end in ends:
        needs: tuple[str, ...] = ()
        for name, check in (("install", _install), ("import", _import), ("jax", _jax)):
            yield Check(f"{end}.{name}", functools.partial(check, end), needs, end)
            needs = needs or (f"{end}.install",)
        yield Check(f"{end}.tests", functools.partial(_tests, end), (f"{end}.jax",), end)


def _install(end: str, it: Range) -> str:
    exact = it.environment(end)[1]
    jax, jaxlib = version_in(exact, "jax"), version_in(exact, "jaxlib")
    return f"The wheel installs with jax {jax} and jaxlib {jaxlib}."


def _import(end: str, it: Range) -> str:
    if not it.loads:
        raise CheckSkipped("There is nothing to import but what JAX starts.")
    # Some need types that JAX's own imports define.
    _, *answers = it.ask_each(end, [("loading.module", "jax"), *it.loads.values()])
    own = {"jax", "jaxlib", *(name.partition(".")[0] for name in it.loads)}
    faults: dict[str, str] = {}  # One module for each cause.
    remarks: dict[str, str] = {}
    extras = {names.module_of(Requirement(r).name) for w in it.wheels for r in w.requirements}
    for name, answer in zip(it.loads, answers, strict=True):
        if why := answer.verdict and answer.verdict.detail:
            absent = re.search(r"No module named '(\w+)", why)
            # A submodule may be for those who have another package.
            is_optional = absent and absent[1] not in own and "." in name
            if not (absent and is_optional and absent[1].lower() in extras):
                (remarks if is_optional or _DRIVER.search(why) else faults).setdefault(why, name)
    if found := faults or remarks:
        listing = integrity.some([f"{name}: {why}" for why, name in found.items()])
        raise CheckFailed(listing) if faults else CheckWarned(listing)
    count = sum(not answer.verdict for answer in answers)
    rest = ", and the rest need an extra" if count < len(answers) else ""
    return f"{count} modules and libraries load{rest}."


def _jax(end: str, it: Range) -> str:
    """A handler that is newer than the runtime stops the backend that it is registered with."""
    if it.device == "gpu" and not it.on_gpu:
        raise CheckFailed(f"--device=gpu, but {lack_of_gpu(it.context, it.interpreter)}")
    targets = [target for wheel in it.wheels for target in _cpu_targets(wheel)]
    calls = [("loading.quietly", [*it.loads.values()]), ("plugins.discover",)]
    calls += [("runtime.start", "cuda" if it.on_gpu else "cpu"), ("runtime.backend",)]
    answers = it.ask_each(end, [*calls, *[("plugins.unregistered", targets)] * bool(targets)])
    _, plugins, _, backend, *missing = (answer.value() for answer in answers)
    if errors := [f"{module} {error}" for module, error in plugins["errors"].items()]:
        raise CheckFailed("\n".join(errors))
    if any(missing):
        raise CheckFailed(f"The CPU backend has no handler for {', '.join(missing[0])}.")
    return str(backend)


def _tests(end: str, it: Range) -> str:
    if not it.tests:
        raise CheckSkipped("No --test_command is given.")
    return run_tests(
        it.context,
        it.environment(end)[0],
        it.tests,
        it.loads,
        on_gpu=it.on_gpu,
        sanitizer_variables=it.sanitizer_variables,
    )


def run_tests(
    context: Context,
    environment: Environment,
    tests: Tests,
    modules: Iterable[str],
    *,
    on_gpu: bool,
    sanitizer_variables: Mapping[str, str] = {},
) -> str:
    """`modules` are those under test."""
    programs, folder = environment.python.parent, tests.folder
    program, *arguments = (word.replace("{project}", str(folder)) for word in tests.command)
    # One from elsewhere on PATH, such as another environment's pytest, would test that one.
    is_elsewhere = "/" in program or program in ("bash", "env", "make", "sh")
    if not (is_elsewhere or (programs / program).exists()):
        raise CheckFailed(f"The environment has no {program}.", "Name it in --test_requires.")
    plain = without_settings(context)
    path = f"{programs}:{plain.environ.get('PATH', '')}"
    if not shutil.which(folder / program if "/" in program else program, path=path):
        raise CheckFailed(f"{program} is not an executable file.")
    settings = dict(sanitizer_variables)
    if sanitizer_variables:  # A sanitizer ends the process, and what pytest has captured is lost.
        settings["PYTEST_ADDOPTS"] = f"{context.environ.get('PYTEST_ADDOPTS', '')} --capture=sys"
    if any((folder / name.partition(".")[0]).exists() for name in modules):
        settings["PYTHONSAFEPATH"] = "1"  # Or the sources would stand in for the wheel.
    if not on_gpu:
        settings["JAX_PLATFORMS"] = "cpu"
    # JAX's settings stay: the tests may need them.
    kept = {n: v for n, v in context.environ.items() if n.startswith("JAX_")}
    environment = replace(environment, context=replace(plain, environ={**plain.environ, **kept}))
    result = environment.run([program, *arguments], cwd=folder, env=settings)
    if sanitizer_variables and (report := sanitizer_report(result.output)):
        raise CheckFailed(f"A sanitizer found a fault while {program} ran:\n{report}")
    if result.status:
        raise CheckFailed(f"{program} {result.ending}:\n{result.last_lines(15)}")
    return result.last_lines(1).strip("= ") or f"{program} passed"


def sanitizer_report(output: str) -> str:
    """Return the start of the first report: the calls inside the handler, and the buffer."""
    start = re.search(r"ERROR: \w+Sanitizer|[^.\n].*:\d+: runtime error: ", output)
    lines = output[start.start() :].splitlines() if start else [""]
    calls = list(itertools.takewhile(lambda n: n.strip() and "ffi::Handler<" not in n, lines))[:10]
    return "\n".join(
        line[:300] for line in [*calls, *[n for n in lines if " is located " in n][:1]]
    )


def _loads(wheel: WheelInfo) -> Iterator[tuple[str, Call]]:
    members = {names.installed_name(n): m for n, m in wheel.archive.payload().items()}
    libraries = []
    for path in sorted(members, key=lambda name: (name.count("/"), name)):
        *folders, file = path.split("/")
        parts = [*folders, file.partition(".")[0]]
        if not all(map(str.isidentifier, folders)) or folders[:1] == ["jax_plugins"]:
            continue  # JAX starts a plugin, and a bundled library loads with what needs it.
        is_module = file.endswith(".py") and not any(map(_NOT_A_LIBRARY.fullmatch, parts))
        if file.endswith(".so"):
            symbol = f"PyInit_{parts[-1]}".encode()
            is_module = any(symbol in chunk for chunk in members[path].chunks())
            libraries += [] if is_module else [path]
        if is_module and parts[-1].isidentifier():
            module = ".".join(parts).removesuffix(".__init__")
            yield module, ("loading.module", module)
    yield from ((path, ("loading.library", path)) for path in libraries)


def _listings(wheel: WheelInfo) -> list[str]:
    """Those of a wheel that was made of a folder of kernels."""
    pattern = re.compile(r"jax_plugins/\w+/\w+/targets\.json")
    return list(filter(pattern.fullmatch, wheel.archive.members))


def _cpu_targets(wheel: WheelInfo) -> Mapping[str, str]:
    listings = (json.loads(wheel.archive.members[name].read()) for name in _listings(wheel))
    return next((one["handlers"] for one in listings if one["platform"] == "cpu"), {})
