"""Works out which Python packages `kernels` will install, so that `fetch` can gather them."""

import sys
from collections.abc import Iterator
from pathlib import Path

from jaxwright.checks.smoke import kernel_wheels
from jaxwright.downloads import conda_pins
from jaxwright.host.context import Context
from jaxwright.jax_wheels.plan import KernelsWheel, Plan, ProjectWheel
from jaxwright.kernels.project import backend
from jaxwright.kernels.project import wheel as project_wheel
from jaxwright.kernels.project.plan import ProjectBuild
from jaxwright.scratch import Environment
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.standalone import Standalone

#: What they are for, the Python that they go into, and each one's requirement.
Group = tuple[str, Path, list[str]]

# These backends ask for their tools only on a machine that lacks them.
_TOOLS = {"scikit-build-core": ("cmake", "ninja"), "meson-python": ("ninja", "patchelf")}


def of(context: Context, plan: Plan) -> Iterator[Group]:
    for recipe in plan.recipes.values():
        program = Path(sys.executable)
        if isinstance(recipe, ProjectWheel):
            program = conda_pins.program_of(context, recipe.build.interpreter)
            yield f"what builds {recipe.build.title}", program, _to_build(context, recipe.build)
        if plan.request.smoke and isinstance(recipe, KernelsWheel | ProjectWheel):
            yield from _to_check(context, plan, recipe, program)


def _to_build(context: Context, build: ProjectBuild) -> list[str]:
    with backend.opened(context, build) as hooks:
        hooks.install_requirements()
    more = {tool for name in _TOOLS.keys() & hooks.installed.keys() for tool in _TOOLS[name]}
    return [*hooks.installed.values(), *sorted(more - hooks.installed.keys())]


def _to_check(
    context: Context, plan: Plan, recipe: KernelsWheel | ProjectWheel, program: Path
) -> Iterator[Group]:
    request = plan.request
    with context.scratch() as scratch:
        if isinstance(recipe, ProjectWheel):  # Only the built wheel says what it requires.
            path = project_wheel.make(context, recipe.build, plan.timestamp, scratch).output.path
        else:
            path = Standalone.of_kernels(
                recipe.key.name,
                packs=[],
                start_up=b"",
                python=[],
                python_needs=[],
                oldest_jaxlib=recipe.request.min_jaxlib,
                info=recipe.request.info,
            ).write(scratch)
        environment = Environment.create(context, program, scratch / "env")
        tests = kernel_wheels.Tests(request.test_command, request.test_requires, scratch)
        wanted = [WheelInfo.of(path)], tests if tests.command else None
        for end in kernel_wheels.ENDS:
            exact = kernel_wheels.resolve(environment, *wanted, end, on_gpu=False)
            yield f"the {end} JAX for --smoke", program, [*exact.values()]
