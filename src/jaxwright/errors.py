"""Every failure that a user may meet, with its exit status."""

import errno
import sys
from collections.abc import Callable, Iterable

EXIT_INTERRUPTED = 130


class JaxwrightError(Exception):
    """A build or a check failed. `hint` says what to try."""

    exit_status = 1

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message


class UsageError(JaxwrightError):
    """The request is wrong."""

    exit_status = 2


class BadWheelError(UsageError):
    """A wheel that we were given cannot be used."""

    why = ""  # The fault alone, without the wheel's name, where the archive is at fault.


class NeedsSourceError(UsageError):
    """The request can only be met by compiling JAX or XLA."""

    def __init__(self, what: str, *, is_certain: bool = True, has_checkout: bool = False) -> None:
        why = "" if is_certain else ": it may change compiled code"
        super().__init__(
            f"{what} needs a source build{why}.",
            "Leave it out, or drop --from_source=none."
            if has_checkout
            else "Leave it out, or name a JAX checkout with --jax_source=PATH or URL@REF.",
        )


class RequirementsUpdateError(UsageError):
    def __init__(self) -> None:
        super().__init__(
            "Updating requirements rewrites a JAX checkout's tracked files, which we never do.",
            "Run JAX's build.py for that. To pin a release here, run: jaxwright lock VERSION",
        )


class DiskFullError(JaxwrightError):
    def __init__(self, place: object) -> None:
        super().__init__(
            f"The disk is full: cannot write {place}.",
            "Free some space and run again. JAXWRIGHT_CACHE_DIR moves the cache folder.",
        )


def reports_full_disk(output: str) -> bool:
    """Whether another program's output says that it ran out of space."""
    return "No space left on device" in output or "Disk quota exceeded" in output


def from_os_error(error: OSError) -> JaxwrightError:
    place = error.filename2 or error.filename
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFullError(place or "a file")
    return JaxwrightError(f"{error.strerror}: {place}" if place else str(error))


def nearest(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """Return what a user who typed `name` may have meant."""
    import difflib

    return next(iter(difflib.get_close_matches(name, known, 1, likeness)), None)


def exit_status_of(program: Callable[[], int | None], clean: Callable[[str], str] = str) -> int:
    """Runs `program` and turns a failure into one message, passed through `clean`."""
    try:
        return program() or 0
    except KeyboardInterrupt:
        print("Interrupted. The next run carries on from here.", file=sys.stderr)
        return EXIT_INTERRUPTED
    except OSError as error:
        failure = from_os_error(error)
    except JaxwrightError as error:
        failure = error
    print(f"error: {clean(str(failure))}", file=sys.stderr)
    return failure.exit_status
