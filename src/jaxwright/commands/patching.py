"""`patch edit`, `patch save` and `patch rebase`."""

import os
from pathlib import Path

from jaxwright import cuda
from jaxwright.commands.session import session
from jaxwright.errors import UsageError
from jaxwright.host.abi import Python
from jaxwright.jax_wheels.archives import Archives
from jaxwright.jax_wheels.bases import default_version
from jaxwright.jax_wheels.patches import editing
from jaxwright.jax_wheels.patches.reading import Patch
from jaxwright.pipeline.local import Local
from jaxwright.pipeline.request import version_of
from jaxwright.request import fields
from jaxwright.request.flags import PatchFlags
from jaxwright.request.settings import FILE_NAME


def patch(flags: PatchFlags) -> list[Path]:
    if flags.action not in ("edit", "save", "rebase"):
        raise UsageError(f"`patch` takes edit, save or rebase, not {flags.action}.")
    with session(f"patch {flags.action}", flags) as context:
        if flags.action == "save":
            return editing.save(context, fields.path("DIR", flags.target))
        local = Local.read(context, None)
        archives = Archives(context, context, local, dry_run=False)
        named = filter(None, map(Python.parse, fields.words(flags.python_version)))
        archives.python = min(named, default=local.python)
        majors = [
            major for major in cuda.MAJORS if str(major) in fields.words(flags.cuda_major_version)
        ]
        base = flags.base_version or default_version(archives.python)
        project = editing.PatchProject(
            settings=context.settings or Path(FILE_NAME).absolute(),
            base=version_of("--base_version=", base),
            patches=tuple(map(Patch.read, dict.fromkeys(fields.paths("--patch", flags.patch)))),
            cuda_major=min(majors, default=cuda.DEFAULT_MAJOR),
            has_cuda=bool(flags.enable_cuda),
        )
        editor = editing.Editor(context, project, archives)
        if flags.action == "edit":
            editor.edit(fields.path("DIR", flags.target))
            return [patch.file for patch in project.patches]
        version = version_of("", os.fspath(flags.target))
        return editor.rebase(version, project.settings.parent / f"rebase-{version}")
