"""What the user should know of a plan: above all, each flag that has nothing to act on."""

from collections.abc import Iterator, Sequence

from jaxwright.jax_wheels.checkout.checkout import USER_RC
from jaxwright.jax_wheels.facts import Facts
from jaxwright.jax_wheels.plan import PassedThrough, SetPlan
from jaxwright.jax_wheels.request import JaxRequest
from jaxwright.kernels import compile_plan
from jaxwright.kernels.request import BAZEL_FLAGS, CUDA_FLAGS
from jaxwright.wheel import versions
from jaxwright.wheel.distributions import Kind


def notes_on(request: JaxRequest, facts: Facts, sets: Sequence[SetPlan]) -> Iterator[str]:
    yield from request.notes
    yield from facts.options.notes
    yield from facts.notes
    yield from _idle_flags(request, facts, sets)
    yield from _idle_version_settings(request, facts)
    if request.configure_only and facts.sets[0].jax:
        yield "The jax wheel is made without Bazel, so no target has the changes to jax/."
    if names := ", ".join(dict.fromkeys(b.project.name for one in sets for b in one.official)):
        yield f"Nothing changes {names}, so the official wheels are used."
    for machine in request.machines if request.layer and set(request.kinds) - {Kind.PJRT} else ():
        if not machine.has_toolchain:
            yield f"Our compiled kernels are left out: there is no toolchain for {machine.title}."
    yield from compile_plan.parts_left_out(facts.users_kernels, sets[0].kernels.destinations)
    used = {base.prebuilt for one in sets for base in one.bases}
    for path in (file.archive.path for file in facts.base_files):
        if path not in used:
            yield f"{path} is not used: it is not the base of any wheel in this build."
    for one, set_facts in zip(sets, facts.sets, strict=True):
        build = one.checkout_build
        if set_facts.gpus and one.kernels.architectures and not (build and build.compiles_cuda):
            yield (
                "--cuda_compute_capabilities applies only to the kernels that are compiled here. "
                "The bases already have code for those GPUs."
            )
    if facts.checkout:
        yield from _on_the_checkout(request, facts, sets)


def _idle_flags(request: JaxRequest, facts: Facts, sets: Sequence[SetPlan]) -> Iterator[str]:
    idle = request.idle
    compiles_gpu_code = any(
        one.kernels.architectures or (one.checkout_build and one.checkout_build.compiles_cuda)
        for one in sets
    )
    if request.gpu_platform != "CUDA":
        yield from idle("no CUDA wheel is being built", *CUDA_FLAGS)
        if "cuda_version" not in request.native_flags:
            yield from idle("no CUDA wheel is being built", "cuda_version")
    elif not compiles_gpu_code:
        yield from idle("no GPU code is compiled here", "cuda_compute_capabilities")
    if not any(recipe.base.prebuilt for one in sets for recipe in one.on_bases):
        yield from idle("no wheel is built on a prebuilt base", "base_version")
    if not request.kinds:
        flags = "strip", "target_cpu", "python_bin_path"
        yield from idle("it applies only to jaxlib and the CUDA wheels", *flags)
    if not any(one.workspace or one.checkout_targets for one in sets):
        yield from idle("this wheel is made without Bazel", *BAZEL_FLAGS, "from_source")
        if not facts.why_jax:
            yield from idle("this wheel is made without Bazel", "jax_source")
    elif not facts.checkout:
        yield from idle("there is no JAX checkout", "from_source")
    if not (request.smoke or request.kinds or request.pass_through):
        yield from idle("this wheel suits any Python", "python_version")
    if not facts.overlay_files:
        yield from idle("it holds no files", "overlay")
    if not (request.index or "upload_url" in request.given):
        yield from idle("there is no --index", "index_url")
    if request.configure_only:
        yield from idle("--configure_only makes no wheel", "output_path")
    runs_here = any(machine.runs_here for machine in request.machines)
    if request.is_release and not (request.smoke and runs_here):
        yield from idle("the wheels are not run", "device")
    elif request.smoke and not runs_here:
        yield from idle(f"wheels for {request.machines[0].title} cannot be run here", "smoke")


def _idle_version_settings(request: JaxRequest, facts: Facts) -> Iterator[str]:
    values = facts.options.version_settings
    given = [name for name in versions.WHEEL_TYPE_VARIABLES if name in values]
    if request.version_suffix is not None:
        flag = next(f for f in ("release", "version_suffix", "editable") if f in request.given)
        yield from (f"{name} has no effect: --{flag} sets the version." for name in given[:1])
        return
    wheel_type = values.get("ML_WHEEL_TYPE")
    case = f"with ML_WHEEL_TYPE={wheel_type}" if wheel_type else "without ML_WHEEL_TYPE"
    read = ("ML_WHEEL_TYPE", *versions.READ_BY_WHEEL_TYPE.get(wheel_type or "", ()))
    yield from (f"{name} has no effect {case}." for name in given if name not in read)


def _on_the_checkout(request: JaxRequest, facts: Facts, sets: Sequence[SetPlan]) -> Iterator[str]:
    assert facts.checkout is not None
    root = facts.checkout.root
    if source := facts.checkout.copied_from:
        yield f"The patches are applied in a copy of {source}, which stays as it is."
    builds_jax = any(isinstance(r, PassedThrough) and r.key.name == "jax" for r in sets[0].wheels)
    if builds_jax and "jax" not in request.pass_through:
        yield "The checkout's jax wheel is built too: no published jax fits this set."
    elif any(c.jax_differs for c in facts.sets[0].candidates.values()) and not (
        builds_jax or facts.why_jax or facts.local.install_into
    ):
        yield (
            "The checkout's jax/ differs from the base's, and is in none of these wheels. "
            f"To use it: pip install --no-deps -e {root}"
        )
    if facts.checkout.reads_dist and request.output_path == root / "dist":
        yield (
            "JAX's Bazel reads the wheels in dist/. Its tests with --//jax:build_jaxlib=false will "
            "run on these, and it resolves its Python packages again after each new one. "
            "--output_path keeps them apart."
        )
    for build in filter(None, (one.checkout_build for one in sets)):
        for option in build.overridden:
            files = facts.checkout.user_rcs
            path = next((path for path in files if option in files[path].always), root / USER_RC)
            yield f"{option} in {path} has no effect: the command line decides that."
