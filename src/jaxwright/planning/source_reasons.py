"""Sorts flags and Bazel options by what they reach. Some can be met only by a compile."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from jaxwright.bazel import options as bazel_options
from jaxwright.bazel.rcfile import RcOptions
from jaxwright.bazel.workspace import Workspace
from jaxwright.checkout.checkout import USER_RC, Checkout
from jaxwright.errors import UsageError
from jaxwright.request.fields import flags_of, spelled
from jaxwright.request.flags import JaxWheelFlags
from jaxwright.request.request import Request
from jaxwright.wheel.projects import CUDA_KINDS, Kind

_ONLY_FOR_CUDA = re.compile(
    r"--repo_env=(HERMETIC|LOCAL)_(CUDA|CUDNN|NCCL|NVSHMEM)_|--config=nonccl"
)

_IMPLIED_CONFIGS = (
    (("linux", "avx_posix", "mkl_open_source_only"), frozenset(Kind)),
    (("cuda", "cuda12", "cuda13", "cuda_libraries_from_stubs", "build_cuda_with_nvcc"), CUDA_KINDS),
)


@dataclass(frozen=True)
class SourceBuildReason:
    cause: str
    kinds: frozenset[Kind] = frozenset(Kind)
    is_certain: bool = True  # False for an option that we merely do not know to be harmless.


@dataclass(frozen=True)
class SortedOptions:
    reasons: tuple[SourceBuildReason, ...]
    for_workspace: tuple[str, ...]  # The command line's Bazel options that our workspace takes.
    user_rc: RcOptions  # Our workspace's.
    in_effect: tuple[str, ...]  # Bazel options from everywhere, weakest first.
    version_settings: Mapping[str, str]
    notes: tuple[str, ...]


def sort_options(
    request: Request,
    workspace: Workspace,
    user_rc: RcOptions,
    named_rc: RcOptions,
    checkout: Checkout | None,
    environ: Mapping[str, str],
) -> SortedOptions:
    """`named_rc` is what the files in --bazel_startup_options=--bazelrc hold."""
    if request.own_wheel:  # There is no base, so every option is for the user's own code.
        settings = bazel_options.version_settings((), environ)
        return SortedOptions((), request.bazel_options, user_rc, (), settings, ())
    checkout_rc = checkout.user_rc if checkout else RcOptions([], [], {})
    defined = (checkout.rc + checkout_rc).configs if checkout else {}
    harmless = bazel_options.harmless_configs(defined)
    configs = {**user_rc.configs, **checkout_rc.configs, **named_rc.configs, **harmless}

    def expanded(given: Iterable[str]) -> list[str]:
        return list(bazel_options.expand_configs(given, configs))

    asked = expanded([*request.bazel_options, *named_rc.always])
    own, inherited = expanded(user_rc.always), expanded(checkout_rc.always)
    if any(option.startswith("--repo_env=HERMETIC_PYTHON_VERSION") for option in asked):
        raise UsageError("Pass --python_version instead of the option HERMETIC_PYTHON_VERSION.")

    notes: list[str] = []
    reasons = list(_from_flags(request, notes))
    # With nothing to compile, a debug config still has our own kernels to act on.
    can_compile = checkout is not None and request.from_source != ()
    for option in filter(bazel_options.can_change_code, asked):
        if _ONLY_FOR_CUDA.match(option) and not request.gpu_platform:
            notes.append(f"The Bazel option {option} has no effect: no CUDA wheel is being built.")
        elif can_compile or option not in bazel_options.DEBUG_CONFIGS:
            reasons.append(_reason(option, f"The Bazel option {option}"))
    if checkout:
        place = f"in {checkout.root / USER_RC}"
        changing = filter(bazel_options.can_change_code, inherited)
        reasons += [_reason(option, f"{option} {place}") for option in changing]
        # The user can also add to a config that every build turns on.
        for names, kinds in _IMPLIED_CONFIGS:
            for name in sorted(bazel_options.configs_reached(names, defined)):
                added = expanded(checkout_rc.configs.get(name, ()))
                changing = filter(bazel_options.can_change_code, added)
                reasons += [SourceBuildReason(f"{o} {place}", kinds, False) for o in changing]
    if listed := request.from_source:
        value = "all" if set(listed) == set(Kind) else ",".join(kind.value for kind in listed)
        reasons.append(SourceBuildReason(f"--from_source={value}", frozenset(listed)))

    if unusual := [option for option in own if not _suits_our_workspace(option)]:
        notes.append(
            f"{' '.join(unusual)} in {workspace.user_rc} can reach only the kernels that are "
            "compiled here, not the bases."
        )
    on_our_kernels = own if can_compile else [*asked, *own]
    if debug := [option for option in on_our_kernels if option in bazel_options.DEBUG_CONFIGS]:
        notes.append(
            f"{debug[0]} applies to the kernels that are compiled here. The bases are prebuilt, "
            "and have no debug information."
        )
    in_effect = (*own, *inherited, *asked)
    return SortedOptions(
        reasons=tuple(reasons),
        for_workspace=tuple(filter(_suits_our_workspace, expanded(request.bazel_options))),
        user_rc=user_rc,
        in_effect=in_effect,
        version_settings=bazel_options.version_settings(in_effect, environ),
        notes=tuple(notes),
    )


def _from_flags(request: Request, notes: list[str]) -> Iterator[SourceBuildReason]:
    """Yield a reason for each of JAX's native flags, or add to `notes` why it has no effect."""
    for name, flag in flags_of(JaxWheelFlags).items():
        if not (effect := flag.native) or (value := request.native_flags.get(name)) is None:
            continue
        # Only the path of XLA can come from elsewhere than a flag.
        said = spelled(name, value) if name in request.given else f"JAXCI_XLA_GIT_DIR={value}"
        is_shared = name.endswith("able_nccl") and request.gpu_platform == "ROCm"
        if effect.retired:
            notes.append(f"{said} has no effect: {effect.retired}.")
        elif effect.platform and effect.platform != request.gpu_platform and not is_shared:
            notes.append(f"{said} has no effect: no {effect.platform} wheel is being built.")
        elif not (request.kinds or request.pass_through):
            notes.append(f"{said} has no effect: this wheel holds no native code.")
        elif value != effect.official and effect.platform in (None, "CUDA"):
            yield SourceBuildReason(said, CUDA_KINDS if effect.platform else frozenset(Kind))


def _reason(option: str, cause: str) -> SourceBuildReason:
    kinds = CUDA_KINDS if _ONLY_FOR_CUDA.match(option) else frozenset(Kind)
    return SourceBuildReason(cause, kinds, is_certain=False)


def _suits_our_workspace(option: str) -> bool:
    return not bazel_options.can_change_code(option) or option in bazel_options.DEBUG_CONFIGS
