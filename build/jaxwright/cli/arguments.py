"""Every command's flags. Standard library only, so the launcher can check them before set-up."""

import argparse
from collections.abc import Callable, Sequence

from jaxwright.cli import checking_arguments, standalone_arguments
from jaxwright.cli.parser import Parser, add_boolean, add_install, add_offline, path_argument
from jaxwright.errors import RequirementsUpdateError
from jaxwright.fetch import offline
from jaxwright.request.native_flags import NATIVE_FLAGS

_COMMANDS_HELP = """\
commands (each has its own --help):
  build    make wheels; the default
  smoke    install wheels into a new environment and check them
  audit    check wheels without running them
  release  build, audit and smoke-test, then write checksums and an index
  doctor   say why an installed JAX is broken
  cache    look after a compilation cache
  kernels  make a wheel of FFI kernels for stock JAX
  plugin   make a plugin wheel of a PJRT library
  fetch    download all that an --offline build needs; takes build's flags
  lock     pin a JAX release

Underscores and hyphens are the same in a flag's name.
A BOOL flag is --x, --x=true, --x false or --nox."""

_HIDDEN = argparse.SUPPRESS


def parse(argv: Sequence[str]) -> argparse.Namespace:
    command, *rest = argv or ["build"]
    if command == "requirements_update":
        raise RequirementsUpdateError
    if command == "cache":  # Its flags are those of `python -m jaxlib.cache`.
        return argparse.Namespace(command=command, arguments=rest, verbose=False)
    if command not in _PARSERS:
        command, rest = "build", list(argv)
    args = _PARSERS[command]().read(rest)
    args.command, args.argv = command, list(argv)
    return args


def _build_parser() -> Parser:
    parser = Parser("jaxwright", "Builds jaxlib and its CUDA plugin wheels.", _COMMANDS_HELP)
    return _with_build_flags(parser, "dist")


def _fetch_parser() -> Parser:
    parser = Parser("jaxwright fetch", "Gathers all that a build with these flags downloads.")
    return _with_build_flags(parser, offline.DEFAULT)


def _release_parser() -> Parser:
    parser = Parser(
        "jaxwright release",
        "Builds, audits and smoke-tests, and fills the output folder only if all pass.\n"
        "--python_version and --cuda_major_version take lists, such as 3.12,3.13 and 12,13.",
    )
    group = parser.add_argument_group("checks")
    add_boolean(group, "verify_reproducible", "build again with every cache off, and compare")
    group.add_argument("--device", default="auto", metavar="auto|cpu|gpu", help="as for smoke")
    checking_arguments.add_budget(group)
    checking_arguments.add_report_files(group)
    return _with_build_flags(parser, "dist", is_matrix=True)


def _with_build_flags(parser: Parser, output_path: str, *, is_matrix: bool = False) -> Parser:
    group = parser.add_argument_group("which wheels")
    add_boolean(group, "enable_cuda", "build jaxlib and both CUDA wheels")
    add_boolean(group, "build_gpu_plugin", "the same")
    group.add_argument(
        "--wheels",
        action="append",
        metavar="LIST",
        help="any of jaxlib,jax-cuda-pjrt,jax-cuda-plugin,jax-cache",
    )
    group.add_argument(
        "--cuda_major_version",
        "--gpu_plugin_cuda_version",
        action="append",
        metavar="12|13",
        help="default: 12",
    )
    group.add_argument(
        "--cuda_compute_capabilities",
        metavar="LIST",
        help="GPUs to build for, such as sm_80,compute_90, or local",
    )
    group.add_argument(
        "--python_version",
        "--python",
        action="append" if is_matrix else "store",
        metavar="X.Y",
        help="the Python that the wheels are for, such as 3.12 or 3.14-ft; default: this one",
    )
    for name in ("build_cuda_kernel_plugin", "build_cuda_pjrt_plugin", "build_gpu_pjrt_plugin"):
        add_boolean(group, name, _HIDDEN)
    group.add_argument("--build_gpu_kernel_plugin", choices=("", "cuda", "rocm"), help=_HIDDEN)
    group.add_argument(
        "--target_cpu", metavar="CPU", help="x86_64 (the default), aarch64, darwin_arm64 or windows"
    )

    group = parser.add_argument_group("what goes into them")
    group.add_argument("--base_version", metavar="V", help="the pinned JAX release to build on")
    group.add_argument(
        "--base_wheels",
        action="extend",
        nargs="+",
        type=path_argument,
        default=[],
        metavar="WHEEL|DIR",
        help="your own wheels to build on",
    )
    group.add_argument(
        "--overlay",
        action="append",
        type=path_argument,
        default=[],
        metavar="DIR",
        help="lay files over the wheels by installed path; a later folder wins",
    )
    group.add_argument(
        "--kernels",
        action="append",
        type=path_argument,
        default=[],
        metavar="DIR",
        help="compile this folder's .cc files into jaxlib, and its .cu files into the CUDA kernels",
    )
    group.add_argument("--version_suffix", metavar="S", help="such as +mybuild or .dev20270101")
    add_boolean(group, "release", "give the wheels the bare version")
    add_boolean(group, "strip", "move symbol tables into an archive beside each wheel")

    group = parser.add_argument_group(
        "from source", "JAX's flags for its compiler, CPU features, CUDA, ROCm and oneAPI work too."
    )
    group.add_argument(
        "--jax_source", metavar="PATH|URL@REF", help="a JAX checkout; default: the one you are in"
    )
    group.add_argument(
        "--from_source",
        default="auto",
        metavar="auto|all|none|LIST",
        help="which wheels to compile; auto compiles those that the checkout's changes reach",
    )

    group = parser.add_argument_group("how to build")
    add_offline(group)
    group.add_argument("--remote_cache", metavar="URL", help="a Bazel remote cache")
    group.add_argument("--remote_executor", metavar="URL", help="a Bazel remote execution service")
    group.add_argument(
        "--output_path",
        type=path_argument,
        default=output_path,
        metavar="DIR",
        help="default: ./%(default)s",
    )
    add_boolean(group, "smoke", "check the wheels after building them")
    add_install(group)
    add_boolean(group, "editable", "write folders for pip install -e, instead of wheels")
    add_boolean(group, "dry_run", "print the plan and commands, and change nothing")
    add_boolean(group, "configure_only", "write .jax_configure.bazelrc and stop")
    add_boolean(group, "verbose", "show every command and its output")
    add_boolean(group, "detailed_timestamped_log", "the same, with the time on each line")
    group.add_argument("--bazel_path", metavar="PATH", help="the Bazel to use")
    group.add_argument(
        "--python_bin_path", metavar="PATH", help="package with this Python and its own tools"
    )
    for name, where in (("--bazel_options", "after"), ("--bazel_startup_options", "before")):
        parser.pass_through.add(name)
        group.add_argument(
            name, action="append", default=[], metavar="OPTION", help=f"for Bazel, {where} `build`"
        )

    # JAX's other flags are left out of the help, which they would drown.
    for name in ("enable_rocm", "requirements_update", "requirements_nightly_update"):
        add_boolean(parser, name, _HIDDEN)
    for flag in NATIVE_FLAGS:
        if flag.is_boolean:
            add_boolean(parser, flag.name, _HIDDEN)
        else:
            parser.add_argument(f"--{flag.name}", choices=flag.choices, help=_HIDDEN)
    return parser


def _lock_parser() -> Parser:
    parser = Parser("jaxwright lock", "Pins the official wheels of a JAX release by SHA-256.")
    parser.usage = "%(prog)s [VERSION] [options]"
    parser.add_argument("version", nargs="?", metavar="VERSION", help="default: the newest")
    parser.add_argument(
        "--toolchains", action="store_true", help="pin Bazel and the compilers again instead"
    )
    parser.add_argument("--verbose", action="store_true", help="show every command and its output")
    return parser


_PARSERS: dict[str, Callable[[], Parser]] = {
    "build": _build_parser,
    "release": _release_parser,
    "fetch": _fetch_parser,
    "lock": _lock_parser,
    **checking_arguments.PARSERS,
    **standalone_arguments.PARSERS,
}
