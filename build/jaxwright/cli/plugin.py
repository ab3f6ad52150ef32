"""The `plugin` command."""

import argparse
from dataclasses import replace

from jaxwright.cli import standalone
from jaxwright.console import Console
from jaxwright.plugins import bundling, library
from jaxwright.plugins.description import Description
from jaxwright.wheel import manylinux, names
from jaxwright.wheel.archive import Member
from jaxwright.wheel.standalone import Standalone
from jaxwright.workspace import Workspace


def run(args: argparse.Namespace, console: Console) -> int:
    with standalone.scratch_for(console, args) as scratch:
        description = Description.of(args.name, args.library, args.priority, args.option)
        found = library.check(console, args.library, [*manylinux.DRIVERS, *args.exclude])
        description = replace(description, api_version=found.api_version)

        package = f"jax_plugins/{names.module_of(args.name)}"
        wheel = Standalone(
            args.name,
            summary=f"The PJRT plugin of the JAX platform {args.name}",
            platform=found.platform,
            start_up=package.replace("/", "."),
        )
        start_up = Workspace.find().source / "jax_plugins/pjrt/__init__.py"
        with console.step(f"Compressing {args.library.name}"):
            installed = f"{package}/{description.library}"
            payload = [
                Member.from_file(installed, args.library, 0o755, scratch / "spool"),
                Member.from_bytes(f"{package}/__init__.py", start_up.read_bytes()),
                Member.from_bytes(f"{package}/plugin.json", description.dumps().encode()),
            ]
        if found.to_bundle:
            with console.step(f"Bundling {', '.join(found.to_bundle)}"):
                wheel, payload = bundling.bundle(console, wheel, payload, found, scratch)

        details = [f"PJRT API version {found.api_version}."] if found.api_version else []
        details += [f"It needs the machine's own {name}." for name in found.excluded]
        details.append(f"Select it with JAX_PLATFORMS={args.name}.")
        return standalone.deliver(console, args, wheel, payload, scratch, details)
