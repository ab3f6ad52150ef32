"""The flags of the commands that check an installation."""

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
    parser.add_argument("--only", metavar="IDS", help="checks or groups, such as cache,gpu.compile")
    add_offline(parser)
    return add_report_flags(parser)


def add_report_flags(parser: Parser) -> Parser:
    """The flags that `reporting.run_and_save` reads."""
    parser.add_argument(
        "--json", type=path_argument, metavar="FILE", help="write the results as JSON"
    )
    parser.add_argument(
        "--junit", type=path_argument, metavar="FILE", help="write them as JUnit XML"
    )
    parser.add_argument("--verbose", action="store_true", help="show every command and its output")
    return parser


PARSERS = {"smoke": smoke_parser}
