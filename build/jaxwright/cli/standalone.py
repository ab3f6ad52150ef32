"""What `kernels` and `plugin` share: their one wheel's way into the output folder."""

import argparse
import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from jaxwright.console import Console
from jaxwright.editloop.environment import Environment
from jaxwright.editloop.install import install_wheels
from jaxwright.files import cache_folder, readable_size
from jaxwright.output import publish, summary
from jaxwright.wheel import names, standalone, versions
from jaxwright.wheel.archive import Member
from jaxwright.wheel.standalone import Standalone


@contextlib.contextmanager
def scratch_for(console: Console, args: argparse.Namespace) -> Iterator[Path]:
    """Refuses first what would only be found wrong at the end."""
    names.check_distribution(args.name)
    standalone.parse_version(args.version)
    versions.source_date_epoch(os.environ)
    publish.check_folder(args.output_path, (), ())
    if args.install is not None:
        Environment.find(console, args.install, os.environ)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=cache_folder()) as folder:
        yield Path(folder)


def deliver(
    console: Console,
    args: argparse.Namespace,
    wheel: Standalone,
    payload: Iterable[Member],
    scratch: Path,
    details: Iterable[str],
) -> int:
    version = standalone.parse_version(args.version)
    path = wheel.write(payload, scratch, version, versions.source_date_epoch(os.environ))
    with publish.reserved(console, args.output_path):
        published = publish.publish(console, [publish.Built.of(path)], args.output_path)
        (entry,) = published.built
        console.say(f"\nWrote {published.folder / entry.file} ({readable_size(entry.size)}).")
        for line in details:
            console.say(f"  {line}")
        paths = (published.folder / entry.file,)
        if args.smoke:
            from jaxwright.smoke.suite import SmokeRequest, smoke

            if status := smoke(console, SmokeRequest(paths)).exit_status:
                return status
        if args.install is None:
            console.say(f"Install it:\n  {summary.install_command(published.folder, [entry])}")
        else:
            install_wheels(console, Environment.find(console, args.install, os.environ), paths)
    return 0
