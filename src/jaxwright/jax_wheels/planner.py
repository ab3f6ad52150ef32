"""Makes a plan of JAX's wheels from a request and its facts. It reads nothing, and runs nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from jaxwright.bazel import configuration
from jaxwright.errors import NeedsSourceError, UsageError
from jaxwright.jax_wheels import bases, origins, overlays
from jaxwright.jax_wheels.bases import JAXLIB, Nightly, Released, UsersFile
from jaxwright.jax_wheels.checkout_plan import pass_through_target, plan_checkout_build
from jaxwright.jax_wheels.facts import Facts, SetFacts
from jaxwright.jax_wheels.notes import notes_on
from jaxwright.jax_wheels.plan import (
    CacheWheel,
    JaxPlan,
    Layered,
    PassedThrough,
    Recipe,
    SetPlan,
    Unlayered,
    origin_of,
)
from jaxwright.jax_wheels.request import JaxRequest
from jaxwright.jax_wheels.selection import JAX_CACHE
from jaxwright.kernels import compile_plan
from jaxwright.kernels.workspace_build import WorkspacePlan
from jaxwright.pipeline.plan import WheelKey, common_fields
from jaxwright.wheel import versions
from jaxwright.wheel.distributions import JAX, Kind


def plan(request: JaxRequest, facts: Facts) -> JaxPlan:
    settings, suffix = facts.options.version_settings, request.version_suffix
    if suffix is None:
        suffix = versions.suffix_for_wheel_type(settings)
    sets: list[SetPlan] = []
    for set_facts in facts.sets:
        whole = _jax_wheels(request, facts, set_facts, suffix)
        made = {recipe.key for earlier in sets for recipe in earlier.wheels}
        one = replace(whole, to_build=tuple(r for r in whole.wheels if r.key not in made))
        sets.append(
            replace(one, workspace=_workspace(request, facts, one) if one.layered else None)
        )

    if not any(one.wheels for one in sets):
        raise UsageError(
            "There is nothing to build: with --nolayer, the wheels are the official ones until a "
            "patch or an overlay changes them.",
            "To write a patch, run: jaxwright patch edit DIR",
        )
    official = dict.fromkeys(base.project.name for one in sets for base in one.official)
    stale = [
        f"{base.project.name} is not compiled, because of --from_source, although {base.reason}."
        for one in sets
        for base in one.bases
        if base.is_stale
    ]
    of_folders = [warning for folder in facts.users_kernels for warning in folder.warnings]
    base_origins = [base.origin for one in sets for base in one.bases]
    packages = [path for folder in facts.users_kernels for path in folder.package_folders]
    patched = {file for one in facts.sets for files in one.patched.values() for file in files}
    laid_over = [file for one in sets for recipe in one.on_bases for file in recipe.overlay]
    xla = request.native_flags.get("local_xla_path")
    return JaxPlan(
        **common_fields(request, facts.local),
        wheels={recipe.key: origin_of(recipe) for one in sets for recipe in one.to_build},
        python=sets[0].python,
        timestamp=versions.source_date_epoch(settings),
        base_files=tuple(origin.wheel for origin in base_origins if isinstance(origin, UsersFile)),
        packed_folders=(*request.overlays, *packages),
        left_out=tuple(official),
        heading=tuple(_heading(facts, sets)),
        notes=tuple(dict.fromkeys(notes_on(request, facts, sets))),
        warnings=tuple(dict.fromkeys([*facts.warnings, *of_folders, *stale])),
        sets=tuple(sets),
        suffix=suffix,
        bazel=request.bazel,
        smoke_python=request.python_bin_path
        if facts.local.tools.python == sets[0].python
        else None,
        is_release=request.is_release,
        configure_only=request.configure_only,
        overlay_records=facts.overlay_records,
        checkout=facts.checkout,
        xla=Path(str(xla)) if xla else None,
        users_kernels=facts.users_kernels,
        patches=facts.patches,
        overlay_files=tuple(file for file in laid_over if file not in patched),
        version_settings=settings,
    )


def _heading(facts: Facts, sets: Sequence[SetPlan]) -> Iterator[str]:
    """Say where each base comes from, when a checkout makes that a choice."""
    if not (checkout := facts.checkout):
        return
    chosen = [base for one in sets for base in one.bases]
    yield f"JAX {checkout.version} in {checkout.copied_from or checkout.root}:"
    yield from dict.fromkeys(
        f"  {b.project.name}: {b.origin.name} ({'STALE: ' * b.is_stale}{b.reason.strip(',')})"
        for b in chosen
    )
    nightlies = (base for base in chosen if isinstance(base.origin, Nightly))
    yield from sorted({f"  The nightly is {base.version}, at {base.commit}." for base in nightlies})


def _workspace(request: JaxRequest, facts: Facts, one: SetPlan) -> WorkspacePlan:
    name = configuration.CONFIGURED if request.configure_only else configuration.BUILT
    checkout = one.checkout_build
    return WorkspacePlan(
        local=facts.local,
        name="release" if request.is_release else name,
        bazel=request.bazel,
        options=facts.options.workspace,
        version_settings=facts.options.version_settings,
        kernels=one.kernels,
        users_folders=facts.users_kernels,
        bases=tuple(filter(None, (base.prebuilt for base in one.bases))),
        targets=tuple(recipe.target for recipe in one.layered),
        early_targets=tuple(recipe.layer_target for recipe in one.layered),
        settings={
            "strip": "true" * request.strip,
            "version_suffix": request.version_suffix or "",
            "release": "true" * (request.version_suffix == ""),
        },
        checkout_bazel=checkout.checkout.bazel_version if checkout else None,
        checkout_compiles_cuda=bool(checkout and checkout.compiles_cuda),
    )


def _jax_wheels(
    request: JaxRequest, facts: Facts, set_facts: SetFacts, suffix: str | None
) -> SetPlan:
    checkout, python, jax = facts.checkout, set_facts.python, set_facts.jax
    machine = set_facts.machine
    qualifier = machine.name if len(request.machines) > 1 else ""
    pass_through = tuple(name for name in request.pass_through if not (jax and name == "jax"))
    if pass_through and (checkout is None or request.from_source == ()):
        raise NeedsSourceError(f"The wheel {pass_through[0]}", has_checkout=bool(checkout))
    chosen = origins.choose(request, facts, set_facts)
    release = next(
        (base.version for base in (*chosen.values(), jax) if base),
        facts.compiled_version or bases.default_version(python),
    )
    version = None if suffix is None else versions.with_suffix(release, suffix)
    public = Version(release.public)
    is_accepted = bases.accepted_by_jax(
        version or release, release, facts.local.locks, bool(checkout)
    )
    needs_jax = request.smoke and not is_accepted and (chosen or pass_through)
    if checkout and jax and jax.version.public != release.public:
        jax = None
    if checkout and not jax and (needs_jax or facts.why_jax) and "jax" not in pass_through:
        if facts.why_jax and request.from_source == ():
            raise NeedsSourceError("The checkout's jax wheel", has_checkout=True)
        pass_through += ("jax",)

    has_kernels = request.layer and machine.has_toolchain
    destinations = compile_plan.destinations_in(chosen) if has_kernels else {}
    headers = None
    if destinations:
        headers = chosen.get(JAXLIB) or bases.for_headers(
            release, python, machine, facts.base_files, facts.local.locks, checkout
        )
    reused = {p: set_facts.candidates[p] for p, base in chosen.items() if base.prebuilt}
    edits = {project: candidate.python_edits for project, candidate in reused.items()}
    other_majors = set(request.cuda_majors) - {set_facts.cuda_major}
    projects = [*chosen, *([JAX] if jax else [])]
    overlay = overlays.assign(facts.overlay_files, projects, edits, set_facts.patched, other_majors)

    recipes: list[Recipe] = []
    official = []
    keeps_number = version is None or version.public == release.public
    for project, base in chosen.items():
        key = WheelKey(project.name, None if project.kind is Kind.PJRT else python, qualifier)
        is_official = type(base.origin) is Released and not overlay[project] and keeps_number
        if request.layer:
            packages = compile_plan.packages(facts.users_kernels, project)
            recipes.append(Layered(key, base, overlay[project], packages))
        elif is_official and project.name not in facts.replaced and not set_facts.unread:
            official.append(base)
        else:
            recipes.append(Unlayered(key, base, overlay[project]))
    if jax:
        recipes.append(Unlayered(WheelKey(JAX.name), jax, overlay[JAX]))
    checkout_build = None
    compiled = [b.project for b in (*chosen.values(), headers) if b and not b.prebuilt]
    if checkout and (compiled or pass_through):
        checkout_build = plan_checkout_build(
            replace(request, pass_through=pass_through),
            checkout,
            compiled,
            named_rc=facts.checkout_named_rc,
            from_environment=facts.options.from_environment,
            clang=facts.clang,
            python=python,
            cuda_major=set_facts.cuda_major,
            architectures=set_facts.gpus,
            # A base is stamped afterwards, so a new label need not package it again.
            version=(version if pass_through else None) or Version(f"{release.public}+selfbuilt"),
            commit=None if facts.options.changes_code else facts.clean_head,
        )
        for name in pass_through:
            key = WheelKey(name, python if name.endswith(("-plugin", "-cuda")) else None)
            target = pass_through_target(checkout, name, set_facts.cuda_major)
            recipes.append(PassedThrough(key, target))
    if request.jax_cache:
        recipes.append(CacheWheel(WheelKey(JAX_CACHE)))
    ours = [
        (f"jaxwright_{p}", folder) for p, folder in facts.our_kernels.items() if p in destinations
    ]
    return SetPlan(
        machine=machine,
        qualifier=qualifier,
        python=python,
        wheels=tuple(recipes),
        to_build=tuple(recipes),
        kernels=compile_plan.plan_kernels(
            [*ours, *((folder.path.name, folder) for folder in facts.users_kernels)],
            destinations,
            facts.local.locks,
            cuda_major=set_facts.cuda_major,
            gpus=set_facts.gpus,
            link_files=facts.link_files,
            packages=set_facts.packages,
            strips=request.strip and bool(request.kinds),
            machine=machine,
        ),
        headers=headers,
        checkout_build=checkout_build,
        official=tuple(official),
        version=version,
        accepted_by_jax=is_accepted,
        nightly=facts.local.locks.find_release(public) if public.is_devrelease else None,
        guessed=(
            *(c.base for c in set_facts.candidates.values() if c.is_guessed),
            *set_facts.unread,
        ),
    )
