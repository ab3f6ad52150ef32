"""The flags of the commands that check an installation."""

import argparse

from jaxwright.cli.parser import Parser, add_offline, path_argument


def smoke_parser() -> Parser:
    parser = Parser("jaxwright smoke", "Installs wheels into a new environment and checks them.")
    parser.usage = "%(prog)s [WHEEL|DIR ...] [options]"
    parser.add_argument(
        "wheels", nargs="*", type=path_argument, metavar="WHEEL|DIR", help="default: dist"
    )
    parser.add_argument(
        "--python",
        metavar="PATH",
        help="make the environment from this Python; with no wheels, check it as it is",
    )
    parser.add_argument(
        "--device",
        metavar="auto|cpu|gpu|NAME",
        default="auto",
        help="auto uses a GPU if there is one; gpu fails if there is none; NAME is a plugin's",
    )
    _add_only(parser, "cache,gpu.compile")
    add_offline(parser)
    return add_report_flags(parser)


def doctor_parser() -> Parser:
    parser = Parser("jaxwright doctor", "Says why an installed JAX is broken, and how to mend it.")
    parser.add_argument("--python", metavar="PATH", help="default: the python on PATH")
    parser.add_argument(
        "--cache_dir",
        type=lambda text: text if "://" in text else str(path_argument(text)),
        metavar="DIR",
        help="a compilation cache to look at; default: $JAX_COMPILATION_CACHE_DIR",
    )
    _add_only(parser, "packages,cuda.cudnn")
    return add_report_flags(parser)


def audit_parser() -> Parser:
    parser = Parser("jaxwright audit", "Checks any wheels, without running their code.")
    parser.usage = "%(prog)s [WHEEL|DIR ...] [options]"
    parser.add_argument(
        "wheels", nargs="*", type=path_argument, metavar="WHEEL|DIR", help="default: dist"
    )
    add_budget(parser)
    return add_report_flags(parser)


def add_budget(group: "argparse._ActionsContainer") -> None:
    group.add_argument(
        "--budget",
        action="append",
        default=[],
        metavar="[NAME=]SIZE",
        help="fail if a wheel is larger, such as 200MB or jaxlib=90MB",
    )


def _add_only(parser: Parser, example: str) -> None:
    parser.add_argument(
        "--only",
        type=lambda text: tuple(text.replace(",", " ").split()),
        default=(),
        metavar="IDS",
        help=f"checks or groups, such as {example}",
    )


def add_report_flags(parser: Parser) -> Parser:
    add_report_files(parser)
    parser.add_argument("--verbose", action="store_true", help="show every command and its output")
    return parser


def add_report_files(group: "argparse._ActionsContainer") -> None:
    """The flags that `reporting.run_and_save` reads."""
    group.add_argument(
        "--json", type=path_argument, metavar="FILE", help="write the results as JSON"
    )
    group.add_argument(
        "--junit", type=path_argument, metavar="FILE", help="write them as JUnit XML"
    )


PARSERS = {"smoke": smoke_parser, "doctor": doctor_parser, "audit": audit_parser}
