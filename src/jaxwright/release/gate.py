"""Runs a team's own tests on JAX's new wheels, and on the official ones if they fail."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from jaxwright import scratch
from jaxwright.checks.report import CheckFailed, CheckResult
from jaxwright.checks.smoke import install, nightly
from jaxwright.checks.smoke.context import lack_of_gpu
from jaxwright.checks.smoke.kernel_wheels import Tests, run_tests
from jaxwright.downloads import emulator
from jaxwright.host.context import Context
from jaxwright.pipeline.request import TestCommand
from jaxwright.scratch import Environment, UnresolvableError
from jaxwright.wheel.info import WheelInfo


def run(
    context: Context, paths: Sequence[Path], python: Path | None, command: TestCommand, device: str
) -> CheckResult:
    wheels = [*map(WheelInfo.of, paths)]
    interpreter = install.interpreter_for(context, wheels, python)
    wanted = install.WheelSet.of([*wheels, *nightly.companions(context, wheels, interpreter)])
    on_gpu = device in ("auto", "gpu") and not lack_of_gpu(context, interpreter)
    project = context.settings.parent if context.settings else Path.cwd()
    tests = Tests(command.words, command.requires, project)

    def tested(environment: Environment, exact: Mapping[str, str], files: Sequence[Path]) -> str:
        environment.install(exact)
        if files:
            environment.install_files(*files)
        return run_tests(context, environment, tests, ["jax", "jaxlib"], on_gpu=on_gpu)

    def on_official_wheels(folder: Path, exact: Mapping[str, str]) -> str:
        """Only the wheels differ, so that the comparison says something about the wheels."""
        bases = {n: w.base_version.public for n, w in wanted.wheels.items() if w.provenance}
        title = f"the official wheels of JAX {next(iter(bases.values()), '')}".rstrip()
        official = {name: f"{name}==={version}" for name, version in bases.items()}
        try:
            with context.console.step("Running your tests on the official wheels"):
                tested(Environment.create(context, interpreter, folder), {**exact, **official}, [])
        except UnresolvableError:
            return f"They were not tried on {title}, which could not be installed."
        except CheckFailed:
            return f"They also fail on {title}, so look at that release or at your libraries first."
        return f"They pass on {title}, so look at your patches and overlays first."

    def check() -> str:
        with scratch.folder(context) as folder:
            environment = Environment.create(context, interpreter, folder / "new")
            try:
                exact = environment.resolve([*wanted.requirements(on_gpu=on_gpu), *tests.requires])
            except UnresolvableError as error:
                what = "--test_requires cannot be installed beside these wheels"
                raise CheckFailed(f"{what}:\n{error.message}") from None
            others = {name: line for name, line in exact.items() if name not in wanted.wheels}
            try:
                with context.console.step("Running your tests"):
                    return tested(
                        environment, others, [w.archive.path for w in wanted.wheels.values()]
                    )
            except CheckFailed as failure:
                advice = failure.fix or on_official_wheels(folder / "official", others)
                raise CheckFailed(failure.detail, advice) from None

    result = CheckResult.of("tests", check)
    if emulator.is_emulated(interpreter):
        return replace(result, detail=f"{result.detail}\nThe tests ran under an emulator.")
    return result
