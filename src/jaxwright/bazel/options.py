"""Tells the Bazel options that cannot change a base from those that can."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.host.files import expand_home
from jaxwright.wheel.versions import WHEEL_TYPE_VARIABLES

DEBUG_CONFIGS = ("--config=debug", "--config=debug_symbols")

_HARMLESS_VARIABLES = (*WHEEL_TYPE_VARIABLES, "SOURCE_DATE_EPOCH")

# A list of what is safe, since a list of what is not could never be complete.
_HARMLESS = r"""(?x) -[ks] | -j | --(no)?(
        jobs | loading_phase_threads | local_(cpu_|ram_)?resources | keep_going
        | (disk|repository|remote)_cache | experimental_disk_cache_gc_\w+ | distdir
        | remote_(\w*header|timeout|retries|instance_name|cache_compression|max_connections)
        | remote_download_(outputs|all|toplevel|minimal)
        | remote_executor | remote_default_exec_properties | test_\w+
        | remote_(accept_cached|upload_local_results|local_fallback)
        | google_(default_)?credentials | credential_helper\w* | tls_\w+
        | bes_\w+ | build_metadata | invocation_id | profile | generate_json_trace_profile
        | execution_log_\w+ | explain | verbose_explanations | announce_rc | subcommands
        | verbose_failures | sandbox_debug | show_\w+ | color | curses | ui_\w+ | logging
        | output_filter | progress_\w+ | symlink_prefix | experimental_convenience_symlinks
    )"""


def expand_configs(
    options: Iterable[str], configs: Mapping[str, Sequence[str]], within: tuple[str, ...] = ()
) -> Iterator[str]:
    """Replaces each `--config` that `configs` defines with its options."""
    for option in options:
        name = option.removeprefix("--config=")
        if name == option or name not in configs:
            yield option
        elif name in within:
            raise UsageError(
                f"The Bazel config {name} includes itself.",
                "Remove the --config option that leads back to it.",
            )
        else:
            if option in DEBUG_CONFIGS:
                yield option
            yield from expand_configs(configs[name], configs, (*within, name))


def harmless_configs(configs: Mapping[str, Sequence[str]]) -> dict[str, Sequence[str]]:
    def is_harmless(name: str) -> bool:
        return not any(map(can_change_code, expand_configs([f"--config={name}"], configs)))

    return {name: configs[name] for name in configs if is_harmless(name)}


def configs_reached(names: Iterable[str], configs: Mapping[str, Sequence[str]]) -> set[str]:
    """`names`, and the configs that they include."""
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += [o[9:] for o in configs.get(name, ()) if o.startswith("--config=")]
    return found


def rc_files(startup_options: Iterable[str], root: Path) -> list[Path]:
    """The files that `--bazelrc` startup options name."""
    given = (option.partition("=") for option in startup_options)
    return [root / value for name, _, value in given if name == "--bazelrc"]


def ambient_rc_files(
    startup_options: Collection[str], environ: Mapping[str, str]
) -> tuple[Path | None, Path | None]:
    """Return the machine's file and the user's, which Bazel reads in every workspace."""
    system, home = Path("/etc/bazel.bazelrc"), expand_home(environ.get("HOME") or "~") / ".bazelrc"
    return (
        None if "--nosystem_rc" in startup_options else system,
        None if "--nohome_rc" in startup_options else home,
    )


def values_of(options: Iterable[str], *names: str) -> list[str]:
    """Return each value of options that add up, such as --copt, name by name."""
    given = [option.partition("=") for option in options]
    return [value for name in names for found, _, value in given if found == name]


def repo_settings(options: Iterable[str]) -> dict[str, str]:
    matches = (re.fullmatch(r"--repo_env=(\w+)=(.*)", option, re.DOTALL) for option in options)
    return {match[1]: match[2] for match in matches if match}


def version_settings(options: Iterable[str], environment: Mapping[str, str]) -> dict[str, str]:
    """The version settings, as Bazel's repository rules will see them."""
    merged = {**environment, **repo_settings(options)}
    return {name: merged[name] for name in _HARMLESS_VARIABLES if merged.get(name)}


def can_change_code(option: str) -> bool:
    name, _, value = option.partition("=")
    if name == "--repo_env":
        return value.partition("=")[0] not in _HARMLESS_VARIABLES
    return not re.fullmatch(_HARMLESS, name) and option != "--compilation_mode=opt"
