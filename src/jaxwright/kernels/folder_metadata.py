"""The metadata of a kernel folder whose build backend is ours, from its `[project]` table."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pyproject_metadata import ConfigurationError, StandardMetadata

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.kernels import git
from jaxwright.kernels.pyproject import Pyproject
from jaxwright.wheel import jax_requirements, metadata, names


@frozen
class KernelProject:
    path: Path  # Of its pyproject.toml.
    name: str
    version: Version
    info: Mapping[str, bytes]  # The files of its .dist-info folder, by name.
    requirements: Sequence[Requirement]
    optional: Sequence[Requirement]  # Those of its extras.
    files: Sequence[Path]  # Its readme and licences.

    @classmethod
    def of(cls, pyproject: Pyproject, version: Version | None = None) -> "KernelProject":
        """`version` is one that the user has given, and that wins."""
        folder = pyproject.path.parent
        try:
            project = StandardMetadata.from_pyproject(
                pyproject.document, folder, metadata_version="2.4", allow_extra_keys=False
            )
            if others := [name for name in project.dynamic if name != "version"]:
                raise ConfigurationError(
                    f"Set `{others[0]}`, and remove it from `dynamic`. With jaxwright's backend, "
                    "only the version can be dynamic."
                )
            project.version = version or project.version or _version_from_git(pyproject.path)
            project.dynamic = []
            info = {"METADATA": bytes(project.as_rfc822())}
        except (ConfigurationError, UnicodeDecodeError) as error:
            raise UsageError(f"{pyproject.path}: {error}") from None
        names.check_distribution(project.name)
        for path in project.license_files or ():
            info[f"licenses/{path.as_posix()}"] = (folder / path).read_bytes()
        scripts = {"console_scripts": project.scripts, "gui_scripts": project.gui_scripts}
        groups = {
            name: group for name, group in {**project.entrypoints, **scripts}.items() if group
        }
        info["entry_points.txt"] = metadata.format_entry_points(groups).encode()
        texts = [getattr(text, "file", None) for text in (project.readme, project.license)]
        return cls(
            path=pyproject.path,
            name=project.name,
            version=project.version,
            info=info,
            requirements=project.dependencies,
            optional=[one for extra in project.optional_dependencies.values() for one in extra],
            files=[*filter(None, texts), *(folder / path for path in project.license_files or ())],
        )

    # uv takes a project's requirements from this file, and pip takes them from the wheel. So the
    # wheel gets none that the file lacks.

    def check_requires_jax(self, oldest: Version, *, jax_is_enough: bool) -> None:
        """`jax_is_enough` says that the jax of that release accepts no older jaxlib."""
        needed = ["jax"] if jax_is_enough else jax_requirements.NAMES
        if not all(_covers(self.requirements, Requirement(f"{n}>={oldest}")) for n in needed):
            raise UsageError(
                f"{self.path} allows a JAX older than {oldest}, on which the kernels cannot run.",
                f'Under `dependencies`, write "jax>={oldest}" and "jaxlib>={oldest}".',
            )

    def check_offers(self, extra: str, needed: Sequence[str]) -> None:
        """`needed` are NVIDIA's packages. `extra` is the name that we suggest for them."""
        declared = [*self.requirements, *self.optional]
        if missing := [line for line in needed if not _covers(declared, Requirement(line))]:
            raise UsageError(
                f"The CUDA kernels need {', '.join(missing)}, which {self.path} does not require.",
                f"Under [project.optional-dependencies], write: {extra} = {json.dumps(needed)}",
            )


def _covers(declared: Sequence[Requirement], needed: Requirement) -> bool:
    same = [one for one in declared if canonicalize_name(one.name) == needed.name]
    if any(one.url for one in same):
        return True  # A URL names one file, which is the author's own choice.
    return bool(same) and jax_requirements.floor_of(same) >= jax_requirements.floor_of([needed])


def _version_from_git(pyproject: Path) -> Version:
    """As with setuptools-scm, three commits after v1.2 are 1.3.dev3+gCOMMIT."""
    described = git.repository_of(pyproject.parent) and git.describe(pyproject.parent)
    if not described:
        raise UsageError(
            f"{pyproject} has a dynamic version, but it is in no Git repository with a commit.",
            "Commit the project and tag it, as with `git tag v0.1.0`, or set `version`.",
        )
    tag, distance, commit, is_edited = described
    try:
        tagged = Version(tag or "0.0")
    except InvalidVersion:
        raise UsageError(
            f"{pyproject} takes its version from Git, but the tag {tag} is not like v1.2.0."
        ) from None
    if tag and not (distance or is_edited):
        return tagged
    *first, last = tagged.release
    following = ".".join(map(str, [*first, last + 1]))
    if tagged.pre:
        following = f"{tagged.base_version}{tagged.pre[0]}{tagged.pre[1] + 1}"
    elif tagged.epoch:
        following = f"{tagged.epoch}!{following}"
    return Version(f"{following}.dev{distance}+g{commit}{'.edited' * is_edited}")
