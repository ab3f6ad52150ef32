"""The checks of plugins that both `smoke` and `doctor` make."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from jaxwright.checks.inspection import fix_commands
from jaxwright.checks.inspection.installation import Installation, Package, Plugin
from jaxwright.checks.inspection.prober import Prober
from jaxwright.checks.report import CheckFailed, CheckSkipped, CheckWarned
from jaxwright.errors import UsageError
from jaxwright.native import pjrt
from jaxwright.native.pjrt import ApiVersion

#: With this the CUDA plugin loads and compiles, though there is no driver.
NO_DRIVER = {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}


def owner_of(installation: Installation, module: str) -> Package | None:
    stem = module.replace(".", "/")
    for package in (*installation.of_jax, *installation.every_package):
        names = (file.name for file in package.files)
        if module in package.plugin_modules or {f"{stem}.py", f"{stem}/__init__.py"} & {*names}:
            return package
    return None


def started(installation: Installation, found: Mapping[str, Any]) -> str:
    """Judges what the probe plugins.discover found."""
    for module, error in found["errors"].items():
        owner = owner_of(installation, module)
        whose = f"of {owner}" if owner else "which belongs to no package"
        if owner is None:
            fix = shlex.join(["rm", "-r", found["by_path"][module]])
        else:
            fix = fix_commands.of_plugin(installation, owner)
        raise CheckFailed(f"{module}, {whose}, {error}", fix)
    for plugin in (*installation.cuda_plugins, *installation.named_plugins):
        fix = fix_commands.reinstall(installation, [plugin.package])
        if plugin.module not in found["by_path"]:
            raise CheckFailed(f"{plugin.module} is not found by path", fix)
        if plugin.module not in found["by_entry_point"]:
            raise CheckFailed(f"{plugin.module} has no entry point in the group jax_plugins", fix)
        if plugin.platform not in found["platforms"]:
            lack = "" if plugin.library.exists() else f": {plugin.library} is missing"
            raise CheckFailed(f"{plugin.module} did not register {plugin.platform}{lack}", fix)
    for package in installation.of_jax:
        for module in package.built_plugin_modules:
            if module not in found["by_entry_point"]:
                fix = fix_commands.reinstall(installation, [package])
                raise CheckFailed(f"{module} has no entry point in the group jax_plugins", fix)
    if not (modules := sorted({*found["by_path"], *found["by_entry_point"]})):
        raise CheckSkipped("no plugin is installed")
    return f"JAX found and started {', '.join(modules)}"


def api_versions(installation: Installation, prober: Prober, plugins: Sequence[Plugin]) -> str:
    if not plugins:
        raise CheckSkipped("no PJRT plugin is installed")
    versions = {}
    for plugin in plugins:
        try:
            versions[plugin] = pjrt.api_version(prober.context, plugin.library)
        except UsageError as error:
            fix = fix_commands.reinstall(installation, [plugin.package])
            raise CheckFailed(str(error), fix) from None
    told = prober.ask("loading.pjrt_versions")
    ours = ApiVersion(*told["current"])
    oldest = ApiVersion(*told["oldest"] or (ours.major, 0))
    return judge_api_versions(installation, versions, ours, oldest)


def judge_api_versions(
    installation: Installation,
    versions: Mapping[Plugin, ApiVersion],
    ours: ApiVersion,
    oldest: ApiVersion,
) -> str:
    warnings = []
    for plugin, version in versions.items():
        said = f"{plugin.package} has PJRT API {version}, and jaxlib has {ours}"
        jaxlib = installation.packages.get("jaxlib")
        if plugin.package.project and jaxlib:
            wanted = [f"{plugin.package.name.replace('pjrt', 'plugin')}=={jaxlib.release}"]
        else:
            wanted = ["--upgrade", "jax" if version > ours else plugin.package.name]
        fix = fix_commands.pip(installation, "install", *wanted)
        if version.major != ours.major or version < oldest:
            raise CheckFailed(f"{said}, which accepts none before {oldest} and no other major", fix)
        if version > ours:
            warnings.append(CheckWarned(f"{said}. A newer plugin may abort at any call", fix))
        elif version != ours and plugin.package.project:
            warnings.append(CheckWarned(f"{said}, so they come from different XLAs", fix))
    if warnings:
        raise warnings[0]
    listing = ", ".join(f"{plugin.platform} {version}" for plugin, version in versions.items())
    return f"jaxlib has PJRT API {ours} and accepts {oldest} on; plugins: {listing}"
