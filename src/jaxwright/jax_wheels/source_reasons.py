"""Sorts flags and Bazel options by what they reach. Some can be met only by a compile."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from jaxwright.bazel import options as bazel_options
from jaxwright.bazel.rcfile import RcOptions
from jaxwright.bazel.request import WorkspaceOptions, WorkspaceRc
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.jax_wheels.checkout.checkout import Checkout
from jaxwright.jax_wheels.request import JaxRequest
from jaxwright.request.fields import flags_of, spelled
from jaxwright.request.flags import JaxWheelFlags
from jaxwright.wheel.distributions import CUDA_KINDS, NATIVE_KINDS, Kind

_ONLY_FOR_CUDA = re.compile(
    r"--repo_env=(HERMETIC|LOCAL)_(CUDA|CUDNN|NCCL|NVSHMEM)_|--config=nonccl"
)

#: JAX's build reads these from the shell, just as it does from --repo_env.
_VARIABLES = (*(f"LOCAL_{n}_PATH" for n in ("CUDA", "CUDNN", "NCCL", "NVSHMEM")), "TF_SYSTEM_LIBS")

_COMPILERS = ("build_cuda_with_clang", "build_cuda_with_nvcc")
_IMPLIED_CONFIGS = (
    (("linux", "avx_posix", "mkl_open_source_only"), frozenset(NATIVE_KINDS)),
    (("cuda", "cuda12", "cuda13", "cuda_libraries_from_stubs", *_COMPILERS), CUDA_KINDS),
)


@frozen
class SourceBuildReason:
    cause: str
    kinds: frozenset[Kind] = frozenset(NATIVE_KINDS)
    is_certain: bool = True  # False for an option that we merely do not know to be harmless.


@frozen
class SortedOptions:
    reasons: tuple[SourceBuildReason, ...]
    workspace: WorkspaceOptions
    in_effect: tuple[str, ...]  # Bazel options from everywhere, weakest first.
    version_settings: Mapping[str, str]
    notes: tuple[str, ...]
    from_environment: tuple[str, ...] = ()  # Options that say what the shell's variables do.
    changes_code: bool = False  # Whether any reason is more than a wish to compile.


def sort_options(
    request: JaxRequest,
    workspace_rc: WorkspaceRc,
    checkout: Checkout | None,
    cuda_majors: Sequence[int],
    environ: Mapping[str, str],
) -> SortedOptions:
    user_rcs, user_rc, named_rc = workspace_rc.users, workspace_rc.user_rc, workspace_rc.named
    checkout_rc = checkout.user_rc if checkout else RcOptions([], [], {})
    defined = (checkout.rc + checkout_rc).configs if checkout else {}
    harmless = bazel_options.harmless_configs(defined)
    configs = {**user_rc.configs, **checkout_rc.configs, **named_rc.configs, **harmless}

    def expanded(given: Iterable[str]) -> list[str]:
        return list(bazel_options.expand_configs(given, configs))

    asked = expanded([*request.bazel.options, *named_rc.always])
    own, inherited = expanded(user_rc.always), expanded(checkout_rc.always)
    if any(option.startswith("--repo_env=HERMETIC_PYTHON_VERSION") for option in asked):
        raise UsageError("Pass --python_version instead of the option HERMETIC_PYTHON_VERSION.")

    notes: list[str] = []
    reasons = list(_from_flags(request, notes, checkout, cuda_majors))
    # To ask for what the official wheels were built with is to ask for nothing.
    shared = [checkout.official_configs(major) for major in cuda_majors] if checkout else [set()]
    official = {f"--config={name}" for name in set.intersection(*shared)}

    def changing(options: Iterable[str]) -> Iterator[str]:
        return (o for o in options if bazel_options.can_change_code(o) and o not in official)

    # With nothing to compile, a debug config still has our own kernels to act on.
    can_compile = checkout is not None and request.from_source != ()
    for option in changing(asked):
        if _ONLY_FOR_CUDA.match(option) and not request.gpu_platform:
            notes.append(f"The Bazel option {option} has no effect: no CUDA wheel is being built.")
        elif can_compile or option not in bazel_options.DEBUG_CONFIGS:
            reasons.append(_reason(option, f"The Bazel option {option}"))
    variables = [name for name in _VARIABLES if checkout and environ.get(name)]
    from_environment = tuple(f"--repo_env={name}={environ[name]}" for name in variables)
    for name, option in zip(variables, from_environment, strict=True):
        reasons.append(_reason(option, f"{name}={environ[name]}"))
    for path, rc in checkout.user_rcs.items() if checkout else ():
        reasons += [_reason(o, f"{o} in {path}") for o in changing(expanded(rc.always))]
        # The user can also add to a config that every build turns on.
        for names, kinds in _IMPLIED_CONFIGS:
            for name in sorted(bazel_options.configs_reached(names, defined)):
                added = changing(expanded(rc.configs.get(name, ())))
                reasons += [SourceBuildReason(f"{o} in {path}", kinds, False) for o in added]
    changes_code = bool(reasons)
    if listed := request.from_source:
        value = (
            "all" if set(listed) == set(NATIVE_KINDS) else ",".join(kind.value for kind in listed)
        )
        reasons.append(SourceBuildReason(f"--from_source={value}", frozenset(listed)))

    for path in (path for path in user_rcs if not (checkout and path in checkout.user_rcs)):
        if unusual := [o for o in expanded(user_rcs[path].always) if not _suits_our_workspace(o)]:
            notes.append(
                f"{' '.join(unusual)} in {path} can reach only the kernels that are compiled "
                "here, not the bases."
            )
    on_our_kernels = own if can_compile else [*asked, *own]
    if debug := [option for option in on_our_kernels if option in bazel_options.DEBUG_CONFIGS]:
        notes.append(
            f"{debug[0]} applies to the kernels that are compiled here. The bases are prebuilt, "
            "and have no debug information."
        )
    in_effect = (*own, *inherited, *asked)
    for_workspace = tuple(filter(_suits_our_workspace, expanded(request.bazel.options)))
    return SortedOptions(
        reasons=tuple(reasons),
        workspace=workspace_rc.with_options(for_workspace),
        in_effect=in_effect,
        version_settings=bazel_options.version_settings(in_effect, environ),
        notes=tuple(notes),
        from_environment=from_environment,
        changes_code=changes_code,
    )


def _from_flags(
    request: JaxRequest, notes: list[str], checkout: Checkout | None, cuda_majors: Sequence[int]
) -> Iterator[SourceBuildReason]:
    """Yield a reason for each of JAX's native flags, or add to `notes` why it has no effect."""
    for name, flag in flags_of(JaxWheelFlags).items():
        if not (effect := flag.native) or (value := request.native_flags.get(name)) is None:
            continue
        # Only the path of XLA can come from elsewhere than a flag.
        said = spelled(name, value) if name in request.given else f"JAXCI_XLA_GIT_DIR={value}"
        is_shared = name.endswith("able_nccl") and request.gpu_platform == "ROCm"
        official = {effect.official}
        if name == "build_cuda_with_clang" and checkout:
            official = set(map(checkout.compiles_cuda_with_clang, cuda_majors))
        if effect.retired:
            notes.append(f"{said} has no effect: {effect.retired}.")
        elif effect.platform and effect.platform != request.gpu_platform and not is_shared:
            notes.append(f"{said} has no effect: no {effect.platform} wheel is being built.")
        elif not (request.kinds or request.pass_through):
            notes.append(f"{said} has no effect: this wheel holds no native code.")
        elif official != {value} and effect.platform in (None, "CUDA"):
            yield SourceBuildReason(
                said, CUDA_KINDS if effect.platform else frozenset(NATIVE_KINDS)
            )


def _reason(option: str, cause: str) -> SourceBuildReason:
    kinds = CUDA_KINDS if _ONLY_FOR_CUDA.match(option) else frozenset(NATIVE_KINDS)
    return SourceBuildReason(cause, kinds, is_certain=False)


def _suits_our_workspace(option: str) -> bool:
    return not bazel_options.can_change_code(option) or option in bazel_options.DEBUG_CONFIGS
