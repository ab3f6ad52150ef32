"""Describes a plan of JAX's wheels, and the commands that building it would run."""

from collections.abc import Iterator

from jaxwright.bazel.dry_run import rc_file
from jaxwright.host.context import Context
from jaxwright.jax_wheels.checkout_build import CheckoutBuilder
from jaxwright.jax_wheels.plan import CacheWheel, JaxPlan, PassedThrough, Recipe, SetPlan
from jaxwright.kernels.workspace_build import WorkspaceBuilder
from jaxwright.pipeline.summary import plan_table
from jaxwright.wheel.distributions import Kind
from jaxwright.wheel.overlay import without_note


def describe(context: Context, plan: JaxPlan) -> Iterator[str]:
    for number, one in enumerate(plan.sets):
        yield from [""] * (number > 0)
        rows = [(recipe.key.name, *_row(one, recipe)) for recipe in one.wheels]
        yield from [f"{one.machine.title}:"] * bool(one.qualifier)
        yield from plan_table(one.python, plan.output_path, rows)
        yield from (folder.describe(one.kernels.destinations) for folder in plan.users_kernels)
        yield from (f"  Patch: {patch.name}" for patch in plan.patches)
        for base in dict.fromkeys(one.guessed):
            yield f"  This could change once {base.project.name} is downloaded and read."
        yield from _commands(context, plan, one)


def _commands(context: Context, plan: JaxPlan, one: SetPlan) -> Iterator[str]:
    remote = plan.bazel.remote_options
    checkout = CheckoutBuilder(context, plan, one, remote) if one.checkout_targets else None
    ours = WorkspaceBuilder(context, one.workspace, remote) if one.workspace else None
    builders = [builder for builder in (checkout, ours) if builder]
    for builder in builders:
        yield from rc_file(builder.rc_file, builder.rc_text())
    if builders:
        yield "\nCommands:"
    yield from ours.download_commands() if ours else ()
    for builder in builders:
        yield from builder.bazel_commands()


def _row(one: SetPlan, recipe: Recipe) -> tuple[str, str, str, str]:
    if isinstance(recipe, PassedThrough):
        return str(one.version or "+selfbuilt"), "source", "everything", "0"
    if isinstance(recipe, CacheWheel):
        return "its own", "none", "nothing", "0"
    base = recipe.base
    platform = {Kind.JAXLIB: "cpu", Kind.KERNELS: "cuda"}.get(base.project.kind, "")
    compiled = one.kernels.titles.get(platform, "nothing") if base.prebuilt else "everything"
    version = one.version or f"{base.version.public}+<fingerprint>"
    return str(version), str(base), compiled, str(len(without_note(recipe.overlay)))
