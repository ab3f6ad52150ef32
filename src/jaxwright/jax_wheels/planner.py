"""Makes a plan of a request and its facts. It reads nothing, and runs nothing."""

from dataclasses import replace

from packaging.version import Version

from jaxwright.errors import NeedsSourceError
from jaxwright.jax_wheels import bases, origins, overlays
from jaxwright.jax_wheels.bases import JAXLIB
from jaxwright.jax_wheels.checkout_plan import pass_through_target, plan_checkout_build
from jaxwright.jax_wheels.facts import Facts, SetFacts
from jaxwright.jax_wheels.notes import notes_on
from jaxwright.jax_wheels.plan import (
    CacheWheel,
    JaxWheel,
    KernelsWheel,
    Layered,
    PassedThrough,
    Plan,
    PluginWheel,
    ProjectWheel,
    Recipe,
    SetPlan,
    WheelKey,
)
from jaxwright.jax_wheels.selection import JAX_CACHE
from jaxwright.kernels import compile_plan as kernels
from jaxwright.kernels.project import plan as own_builds
from jaxwright.request.request import KernelsRequest, Pep517Request, PluginRequest, Request
from jaxwright.wheel import names, versions
from jaxwright.wheel.distributions import JAX, Kind
from jaxwright.wheel.machines import NATIVE


def make_plan(request: Request, facts: Facts) -> Plan:
    settings, suffix = facts.options.version_settings, request.version_suffix
    if suffix is None and not request.own_wheel:
        suffix = versions.suffix_for_wheel_type(settings)
    timestamp = versions.source_date_epoch(settings)

    sets: list[SetPlan] = []
    for candidates in facts.sets:
        if isinstance(request.own_wheel, Pep517Request):
            whole = _project(request, request.own_wheel, facts, candidates)
        elif request.own_wheel:
            whole = _own_wheel(request, request.own_wheel, facts, candidates)
        else:
            whole = _jax_wheels(request, facts, candidates, suffix)
        made = {recipe.key for earlier in sets for recipe in earlier.wheels}
        sets.append(replace(whole, to_build=tuple(r for r in whole.wheels if r.key not in made)))
    warnings = [
        f"{recipe.key.name} is not compiled, because of --from_source, although {why}."
        for one in sets
        for recipe in one.layered
        if (why := recipe.base.reason.partition(origins.STALE)[2])
    ]
    of_folders = [warning for folder in facts.users_kernels for warning in folder.warnings]
    return Plan(
        request=request,
        facts=facts,
        sets=tuple(sets),
        suffix=suffix,
        version_settings=settings,
        timestamp=timestamp,
        notes=tuple(dict.fromkeys(notes_on(request, facts, sets))),
        warnings=tuple(dict.fromkeys([*facts.warnings, *of_folders, *warnings])),
    )


def _project(request: Request, own: Pep517Request, facts: Facts, candidates: SetFacts) -> SetPlan:
    assert facts.project is not None
    python, major = candidates.python, candidates.cuda_major
    has_cuda = facts.project.has_cuda
    toolchains = kernels.toolchains_for(
        facts.locks, major if has_cuda else None, with_libraries=has_cuda
    )
    toolchains |= {"packages": candidates.packages} if candidates.packages else {}
    is_labelled = len({one.cuda_major for one in facts.sets}) > 1
    build = own_builds.plan(
        own, facts.project, python, major, candidates.gpus, toolchains, is_labelled=is_labelled
    )
    name = "+".join(filter(None, [own.pyproject.name, build.label]))
    recipes = (ProjectWheel(WheelKey(name, python), build),)
    compiles = kernels.plan_kernels(request, facts, candidates, {})
    return SetPlan(python, recipes, recipes, compiles, None, None, None, True)


def _own_wheel(
    request: Request, own: KernelsRequest | PluginRequest, facts: Facts, candidates: SetFacts
) -> SetPlan:
    key, package = WheelKey(own.name), names.plugin_package(own.name)
    recipe: Recipe
    if isinstance(own, KernelsRequest):
        recipe = KernelsWheel(key, own, package)
        headers = bases.for_standalone_headers(own.min_jaxlib, facts.tools.python, facts.locks)
        destinations = kernels.own_destinations(own, facts.users_kernels[0], package)
    else:
        assert facts.plugin is not None
        recipe, headers, destinations = PluginWheel(key, own, package, facts.plugin), None, {}
    compiles = kernels.plan_kernels(request, facts, candidates, destinations)
    return SetPlan(
        candidates.python, (recipe,), (recipe,), compiles, headers, None, own.version, True
    )


def _jax_wheels(
    request: Request, facts: Facts, candidates: SetFacts, suffix: str | None
) -> SetPlan:
    checkout, python, jax = facts.checkout, candidates.python, candidates.jax
    pass_through = tuple(name for name in request.pass_through if not (jax and name == "jax"))
    if pass_through and (checkout is None or request.from_source == ()):
        raise NeedsSourceError(f"The wheel {pass_through[0]}", has_checkout=bool(checkout))
    chosen = origins.choose(request, facts, candidates)
    release = next(
        (base.version for base in (*chosen.values(), jax) if base),
        facts.compiled_version or bases.default_version(python),
    )
    version = None if suffix is None else versions.with_suffix(release, suffix)
    public = Version(release.public)
    is_accepted = bases.accepted_by_jax(version or release, release, facts.locks, bool(checkout))
    needs_jax = request.smoke and not is_accepted and (chosen or pass_through)
    if checkout and jax and jax.version.public != release.public:
        jax = None
    if checkout and not jax and (needs_jax or facts.why_jax) and "jax" not in pass_through:
        if facts.why_jax and request.from_source == ():
            raise NeedsSourceError("The checkout's jax wheel", has_checkout=True)
        pass_through += ("jax",)

    destinations = kernels.destinations_in(chosen) if request.machine == NATIVE else {}
    headers = None
    if destinations:
        headers = chosen.get(JAXLIB) or bases.for_headers(
            release, python, facts.base_files, facts.locks, checkout
        )
    reused = {p: candidates.prebuilt[p] for p, base in chosen.items() if base.prebuilt}
    edits = {project: candidate.python_edits for project, candidate in reused.items()}
    other_majors = set(request.cuda_majors) - {candidates.cuda_major}
    projects = [*chosen, *([JAX] if jax else [])]
    overlay = overlays.assign(
        facts.overlay_files, projects, edits, candidates.patched, other_majors
    )

    recipes: list[Recipe] = []
    for project, base in chosen.items():
        key = WheelKey(project.name, None if project.kind is Kind.PJRT else python)
        packages = kernels.packages(facts.users_kernels, project)
        recipes.append(Layered(key, base, overlay[project], packages))
    if jax:
        recipes.append(JaxWheel(WheelKey(JAX.name), jax, overlay[JAX]))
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
            cuda_major=candidates.cuda_major,
            architectures=candidates.gpus,
            # A base is stamped afterwards, so a new label need not package it again.
            version=(version if pass_through else None) or Version(f"{release.public}+selfbuilt"),
            commit=None if facts.options.changes_code else facts.clean_head,
        )
        for name in pass_through:
            key = WheelKey(name, python if name.endswith(("-plugin", "-cuda")) else None)
            target = pass_through_target(checkout, name, candidates.cuda_major)
            recipes.append(PassedThrough(key, target))
    if request.jax_cache:
        recipes.append(CacheWheel(WheelKey(JAX_CACHE)))
    return SetPlan(
        python=python,
        wheels=tuple(recipes),
        to_build=tuple(recipes),
        kernels=kernels.plan_kernels(request, facts, candidates, destinations),
        headers=headers,
        checkout_build=checkout_build,
        version=version,
        accepted_by_jax=is_accepted,
        nightly=facts.locks.find_release(public) if public.is_devrelease else None,
        guessed=(
            *(c.base for c in candidates.prebuilt.values() if c.is_guessed),
            *candidates.unread,
        ),
    )
