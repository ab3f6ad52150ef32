"""The flags of `kernels` and `plugin`."""

from collections.abc import Callable

from jaxwright.cli.parser import Parser, add_boolean, add_install, add_offline, path_argument

OLDEST_JAXLIB = "0.6.0"


def _kernels_parser() -> Parser:
    parser = Parser("jaxwright kernels", "Makes a wheel of XLA FFI kernels for stock JAX.")
    parser.usage = "%(prog)s DIR --name N [options]"
    parser.add_argument("folder", type=path_argument, metavar="DIR", help="of .cc and .cu files")
    _add_wheel_flags(parser, "the wheel's name")
    parser.add_argument(
        "--min_jaxlib",
        "--base_version",
        default=OLDEST_JAXLIB,
        metavar="V",
        help="the pinned release whose FFI headers are used; default: %(default)s",
    )
    add_boolean(parser, "enable_cuda", "compile the .cu files; default: if there are any")
    parser.add_argument("--cuda_major_version", choices=("12", "13"), help="default: 12")
    parser.add_argument(
        "--cuda_compute_capabilities",
        metavar="LIST",
        help="such as sm_80,compute_90, or local; default: those of JAX's own wheels",
    )
    add_offline(parser)
    parser.add_argument("--bazel_path", metavar="PATH", help="the Bazel to use")
    parser.pass_through.add("--bazel_options")
    parser.add_argument(
        "--bazel_options",
        action="append",
        default=[],
        metavar="OPTION",
        help="for Bazel, such as --config=debug",
    )
    return parser


def _plugin_parser() -> Parser:
    parser = Parser("jaxwright plugin", "Makes a jax_plugins wheel of a PJRT library.")
    parser.usage = "%(prog)s LIBRARY --name N [options]"
    parser.add_argument("library", type=path_argument, metavar="LIBRARY", help="a shared library")
    _add_wheel_flags(parser, "the wheel's name, and the platform's in JAX_PLATFORMS")
    parser.add_argument(
        "--priority",
        type=int,
        default=400,
        help="the highest is JAX's default; the CPU has 0 and CUDA 500; default: %(default)s",
    )
    parser.add_argument(
        "--option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a client option: text, a number, true, false or a list like [1,2]",
    )
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="SONAME",
        help="a library that is not to be bundled, such as a driver's; may hold *",
    )
    return parser


def _add_wheel_flags(parser: Parser, name_help: str) -> None:
    parser.add_argument("--name", required=True, metavar="N", help=name_help)
    parser.add_argument("--version", metavar="V", help="default: 0.0.0+<fingerprint>")
    parser.add_argument(
        "--output_path", type=path_argument, default="dist", metavar="DIR", help="default: ./dist"
    )
    add_boolean(parser, "smoke", "check the wheel beside stock JAX")
    add_install(parser)
    add_boolean(parser, "verbose", "show every command and its output")


PARSERS: dict[str, Callable[[], Parser]] = {"kernels": _kernels_parser, "plugin": _plugin_parser}
