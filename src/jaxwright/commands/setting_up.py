"""`configure` and `lock`, which prepare later builds."""

from pathlib import Path

from jaxwright.commands.session import session
from jaxwright.errors import UsageError
from jaxwright.request.flags import ConfigureFlags, LockFlags


def configure(flags: ConfigureFlags) -> Path:
    from jaxwright.kernels.configure import configure, read_request

    with session("configure", flags) as context:
        return configure(context, read_request(flags))


def lock(flags: LockFlags) -> list[Path]:
    from jaxwright.jax_wheels import pin
    from jaxwright.pipeline.request import version_of

    if flags.toolchains and flags.version:
        raise UsageError("--toolchains takes no version. Edit `specs` in a lock to change one.")
    with session("lock", flags) as context:
        if flags.toolchains:
            return pin.pin_toolchains(context)
        if flags.version == "nightly":
            return [pin.pin_nightly(context, None)]
        version = version_of("", flags.version) if flags.version else None
        is_nightly = version and version.is_devrelease
        return [(pin.pin_nightly if is_nightly else pin.pin_release)(context, version)]
