"""Finds the flags and options that only a compile can satisfy."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxwright.bazel.rcfile import RcOptions
from jaxwright.errors import UsageError
from jaxwright.request import bazel_options
from jaxwright.request.native_flags import NATIVE_FLAGS
from jaxwright.request.options import Options
from jaxwright.source.checkout import Checkout
from jaxwright.wheel.kinds import CUDA_KINDS, Kind

_ONLY_FOR_CUDA = re.compile(
    r"--repo_env=(HERMETIC|LOCAL)_(CUDA|CUDNN|NCCL|NVSHMEM)_|--config=nonccl"
)

_IMPLIED_CONFIGS = (
    (("linux", "avx_posix", "mkl_open_source_only"), frozenset(Kind)),
    (("cuda", "cuda12", "cuda13", "cuda_libraries_from_stubs", "build_cuda_with_nvcc"), CUDA_KINDS),
)


@dataclass(frozen=True)
class Demand:
    cause: str
    kinds: frozenset[Kind] = frozenset(Kind)
    is_certain: bool = True  # False for an option that we merely do not know to be harmless.


@dataclass(frozen=True)
class SortedOptions:
    """The user's Bazel options, by what they can affect."""

    demands: list[Demand]
    ours: list[str]  # Those of the command line that our own workspace takes.
    in_effect: list[str]  # From everywhere, weakest first.
    notes: list[str]


def from_flags(options: Options, notes: list[str]) -> Iterator[Demand]:
    """Adds to `notes` each flag that has no effect."""
    if options.cuda_major and options.platform != "CUDA":
        notes.append("The CUDA version has no effect: no CUDA wheel is being built.")
    for flag in NATIVE_FLAGS:
        if (value := options.native_flags.get(flag.name)) is None:
            continue
        spelled = flag.spelled(value)
        is_shared = flag.name.endswith("able_nccl") and options.platform == "ROCm"
        if flag.retired:
            notes.append(f"{spelled} has no effect: {flag.retired}.")
        elif flag.platform and flag.platform != options.platform and not is_shared:
            notes.append(f"{spelled} has no effect: no {flag.platform} wheel is being built.")
        elif value != flag.official and flag.platform in (None, "CUDA"):
            if flag.name == "local_xla_path" and options.xla_from_environment:
                spelled = f"JAXCI_XLA_GIT_DIR={value}"
            yield Demand(spelled, CUDA_KINDS if flag.platform else frozenset(Kind))


def sort_bazel_options(
    options: Options, root: Path, user_rc: Path, checkout: Checkout | None
) -> SortedOptions:
    """`root` and `user_rc` are our workspace's."""
    user = RcOptions.read([user_rc], root)
    named = RcOptions.read(bazel_options.rc_files(options, root), root)
    theirs = RcOptions.read(
        [checkout.user_rc] if checkout else [], checkout.root if checkout else root
    )
    defined = checkout.rc(checkout.user_rc).configs if checkout else {}
    configs: dict[str, Sequence[str]] = {**user.configs, **theirs.configs, **named.configs}
    configs |= bazel_options.harmless_configs(defined)

    def expanded(given: Iterable[str]) -> list[str]:
        return list(bazel_options.expand_configs(given, configs))

    asked = expanded([*options.bazel_options, *named.always])
    own, inherited = expanded(user.always), expanded(theirs.always)
    if any(option.startswith("--repo_env=HERMETIC_PYTHON_VERSION") for option in asked):
        raise UsageError("Pass --python_version instead of the option HERMETIC_PYTHON_VERSION.")

    # With nothing to compile, a debug config still has our own kernels to act on.
    can_compile = checkout is not None and options.from_source != ()
    demands = [
        _demand(option, f"The Bazel option {option}")
        for option in asked
        if bazel_options.can_change_code(option)
        and (can_compile or option not in bazel_options.DEBUG_CONFIGS)
    ]
    if checkout:
        changing = filter(bazel_options.can_change_code, inherited)
        demands += [_demand(option, f"{option} in {checkout.user_rc}") for option in changing]
        # The user can also add to a config that every build turns on.
        for names, kinds in _IMPLIED_CONFIGS:
            for name in sorted(bazel_options.configs_reached(names, defined)):
                changing = filter(
                    bazel_options.can_change_code, expanded(theirs.configs.get(name, ()))
                )
                demands += [Demand(f"{o} in {checkout.user_rc}", kinds, False) for o in changing]

    notes = []
    if changing_ours := [option for option in own if not _suits_our_workspace(option)]:
        notes.append(
            f"{' '.join(changing_ours)} in {user_rc} can reach only the kernels that are "
            "compiled here, not the bases."
        )
    if debug := _debug_configs(own if can_compile else [*asked, *own]):
        notes.append(
            f"{debug[0]} applies to the kernels that are compiled here. The bases are prebuilt, "
            "and have no debug information."
        )
    ours = list(filter(_suits_our_workspace, expanded(options.bazel_options)))
    return SortedOptions(demands, ours, [*own, *inherited, *asked], notes)


def _demand(option: str, cause: str) -> Demand:
    return Demand(cause, CUDA_KINDS if _ONLY_FOR_CUDA.match(option) else frozenset(Kind), False)


def _suits_our_workspace(option: str) -> bool:
    return not bazel_options.can_change_code(option) or option in bazel_options.DEBUG_CONFIGS


def _debug_configs(options: Sequence[str]) -> list[str]:
    return [option for option in options if option in bazel_options.DEBUG_CONFIGS]
