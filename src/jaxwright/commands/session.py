"""What every command starts with: its flags and settings, and a context with a log."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import ParamSpec, TypeVar, cast

from jaxwright import frozen
from jaxwright.downloads import offline
from jaxwright.errors import JaxwrightError, UsageError, from_os_error
from jaxwright.host.cache import in_use
from jaxwright.host.console import Console
from jaxwright.host.context import Context
from jaxwright.host.process import pasteable
from jaxwright.request import fields, settings, values
from jaxwright.request.flags import COMMANDS, CommonFlags, NightlyFlags

_P = ParamSpec("_P")
_T = TypeVar("_T")
_F = TypeVar("_F", bound=CommonFlags)

_JAX_NIGHTLIES = (
    "https://us-python.pkg.dev/ml-oss-artifacts-published/"
    "jax-public-nightly-artifacts-registry/simple/"
)


def command(flags_type: Callable[_P, _F]) -> Callable[[Callable[[_F], _T]], Callable[_P, _T]]:
    """Give a function of some flags the signature of their class, for people and type checkers."""
    name, flags_class = next(pair for pair in COMMANDS.items() if pair[1] is flags_type)
    signature = frozen.signature(flags_class)

    def decorate(function: Callable[[_F], _T]) -> Callable[_P, _T]:
        @functools.wraps(function)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
            given = values.normalised(
                flags_class, signature.bind_partial(*args, **kwargs).arguments
            )
            with translating_os_errors():
                keywords = settings.merge_settings(name, given)
                return function(cast(Callable[..., _F], flags_type)(**keywords))

        returns = function.__annotations__["return"]
        vars(call)["__signature__"] = signature.replace(return_annotation=returns)
        return call

    return decorate


@contextlib.contextmanager
def session(command: str, flags: CommonFlags) -> Iterator[Context]:
    """Make the context of one call, with its log."""
    timestamps = bool(getattr(flags, "detailed_timestamped_log", False))
    console = Console(
        quiet=flags.quiet,
        verbose=bool(flags.verbose),
        timestamps=timestamps,
        brief=command == "release",
    )
    file = flags.settings if isinstance(flags.settings, settings.SettingsFile) else None
    context = Context(console, settings=file.path if file else None)
    if folder := getattr(flags, "offline", None):
        context = offline.using(context, offline.folder_named(folder))
    if isinstance(flags, NightlyFlags):
        context = replace(context, nightly_index=_nightly_index(flags, context.environ))
    with contextlib.ExitStack() as stack:
        try:
            with translating_os_errors():
                if command != "clean" and not getattr(flags, "dry_run", False):
                    stack.enter_context(in_use(context.cache))
                    stack.enter_context(console.logging_to(context.cache / "logs"))
                    words = (w for given in fields.command_line(flags).values() for w in given)
                    console.record(f"jaxwright {command} {pasteable([*words])}")
                if file:
                    _announce_settings(console, command, file)
                yield context
        except JaxwrightError as error:
            console.record(f"error: {error}")
            if console.log_path and not isinstance(error, UsageError):
                error.hint = "\n".join(filter(None, [error.hint, f"Full log: {console.log_path}"]))
            raise


def _announce_settings(console: Console, command: str, file: settings.SettingsFile) -> None:
    others = f" (`{command}` takes no {', '.join(file.others)})" if file.others else ""
    console.say(f"Settings: {file.path}{others}")
    if file.hides:
        console.warn(
            f"[tool.jaxwright] in {file.hides} is not read, because {file.path.name} comes first."
        )


@contextlib.contextmanager
def translating_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise from_os_error(error) from error


def _nightly_index(flags: NightlyFlags, environ: Mapping[str, str]) -> str:
    url = flags.nightly_index
    if url is None:
        url = environ.get("JAXWRIGHT_NIGHTLY_INDEX", _JAX_NIGHTLIES)
    # It is not quoted, since in such a URL we could not tell which part is the password.
    if url and not re.fullmatch(r"https?://([^\s/?#]*@)?[^\s@/?#]+(/[^\s@#]*)?|file://.*", url):
        raise UsageError(
            "The nightly index is not an http, https or file URL.",
            "Check --nightly_index and JAXWRIGHT_NIGHTLY_INDEX. Percent-encode a password.",
        )
    return url
