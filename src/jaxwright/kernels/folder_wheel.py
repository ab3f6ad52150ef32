"""Writes the wheels that have no base: users' kernels and plugins, and the cache alone."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from jaxwright.bazel.workspace import SOURCE
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile
from jaxwright.jax_wheels.plan import KernelsWheel, Plan, PluginWheel, SetPlan, StandaloneRecipe
from jaxwright.pipeline.built import BuiltWheel
from jaxwright.plugins.library import Library
from jaxwright.wheel import bundling, tags, versions
from jaxwright.wheel.archive import Member
from jaxwright.wheel.kernel_pack import PackedKernels
from jaxwright.wheel.standalone import Standalone

_CACHE_RELEASE = Version("0.1.0")


def write(
    context: Context,
    plan: Plan,
    one: SetPlan,
    recipe: StandaloneRecipe,
    outputs: Mapping[str, Sequence[HashedFile]],
    scratch: Path,
) -> BuiltWheel:
    """`outputs` are those of the set's Bazel targets."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    packs = [PackedKernels.read(outputs[t][0].path, to) for t, to in one.kernel_targets.items()]
    if isinstance(recipe, KernelsWheel):
        wheel, version = _kernels(plan, one, recipe, packs, folder), one.version
    elif isinstance(recipe, PluginWheel):
        wheel, version = _plugin(context, recipe, folder), one.version
    else:
        wheel = _cache(recipe.key.name)
        version = None if plan.suffix is None else versions.with_suffix(wheel.release, plan.suffix)
    path = wheel.write(folder, version, plan.timestamp)
    bundled = ", ".join(sorted({name for pack in packs for name in pack.bundled}))
    libraries, details = tuple(pack.library for pack in packs), (f"Bundled: {bundled}.",)
    return BuiltWheel(HashedFile.of(path), libraries=libraries, details=details if bundled else ())


def _shipped(name: str, source: str | Path) -> Member:
    return Member.from_bytes(name, (SOURCE / source).read_bytes())


def _cache(name: str) -> Standalone:
    return Standalone(
        name,
        summary="A compilation cache for JAX whose key covers the native code",
        platform="any",
        start_up="jax_cache",
        payload=[_shipped(f"jax_cache/{p.name}", p) for p in SOURCE.glob("jaxlib/cache/*.py")],
        release=_CACHE_RELEASE,
    )


def _kernels(
    plan: Plan, one: SetPlan, recipe: KernelsWheel, packs: Sequence[PackedKernels], folder: Path
) -> Standalone:
    return Standalone.of_kernels(
        recipe.key.name,
        packs,
        start_up=(SOURCE / "jaxlib/kernels/__init__.py").read_bytes(),
        python=[file.compressed(folder / "spool") for file in one.kernels.folders[0].package],
        python_needs=plan.facts.package_needs,
        oldest_jaxlib=recipe.request.min_jaxlib,
        info=recipe.request.info,
    )


def _plugin(context: Context, recipe: PluginWheel, folder: Path) -> Standalone:
    library, package, path = recipe.library, recipe.package, recipe.request.library
    description = replace(recipe.request.description, api_version=library.api_version)
    with context.console.step(f"Compressing {path.name}"):
        packed = Member.from_file(f"{package}/{description.library}", path, 0o755, folder / "spool")
    wheel = Standalone(
        recipe.key.name,
        summary=f"The PJRT plugin of the JAX platform {recipe.key.name}",
        platform=library.platform,
        start_up=package.replace("/", "."),
        payload=[
            packed,
            _shipped(f"{package}/__init__.py", "jax_plugins/pjrt/__init__.py"),
            Member.from_bytes(f"{package}/plugin.json", description.dumps().encode()),
        ],
    )
    if not library.to_bundle:
        return wheel
    with context.console.step(f"Bundling {', '.join(library.to_bundle)}"):
        return _bundle(context, wheel, library, folder)


def _bundle(context: Context, wheel: Standalone, library: Library, scratch: Path) -> Standalone:
    (found := scratch / "found").mkdir()
    # The library's own RPATH may be relative to where it was built.
    for name, path in library.to_bundle.items():
        (found / Path(name).name).symlink_to(path)
    bare = replace(wheel, platform=f"linux_{tags.ARCHITECTURE}").write(scratch)
    repaired, platform = bundling.repair(context, bare, [found], library.excluded, scratch)
    # auditwheel writes with the user's umask.
    members = [
        replace(member, mode=0o755 if ".so" in name else 0o644)
        for name, member in repaired.archive.payload().items()
    ]
    return replace(wheel, platform=platform, payload=members)
