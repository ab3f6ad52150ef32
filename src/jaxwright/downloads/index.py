"""Lists and downloads a package index's files, with the network settings of `pip install`."""

import contextlib
import datetime
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from jaxwright.downloads import pip
from jaxwright.downloads.failures import PIP_SETTINGS, download_failure
from jaxwright.frozen import frozen
from jaxwright.host.console import ReportProgress
from jaxwright.host.context import Context


@frozen
class IndexFile:
    name: str
    version: Version
    url: str = field(repr=False)
    sha256: str  # Empty if the index gives none.
    uploaded: datetime.datetime | None
    is_yanked: bool
    requires_python: str


def list_files(
    context: Context, projects: Sequence[str], index_url: str = "", settings: str = PIP_SETTINGS
) -> dict[str, list[IndexFile]]:
    """Return each project's wheels and sdists at `index_url`, or else wherever pip looks.

    A project whose page is a 404 has no files. After pip's retries, a server that does not answer
    raises UnreachableError, and any other failure a JaxwrightError. The hint points to `settings`.
    Like pip, this does without one of several indexes that fails, with a warning.
    """
    names = [canonicalize_name(project) for project in projects]
    answer = pip.ask(context, "list", *names, env=pip.worker_variables(index_url))
    listed = {
        project: [file for fields in files if (file := _file_of(name, **fields))]
        for project, name, files in zip(projects, names, answer["files"], strict=True)
    }
    if failures := answer["failures"]:
        what = f"the list of {', '.join(projects)} files"
        error = download_failure(context, what, "\n".join(failures), context.cache, settings)
        if index_url or not all(listed.values()):
            raise error
        context.console.warn(f"{failures[0].partition(': ')[0]} did not answer, and is left out.")
    return listed


def _file_of(
    project: str, name: str, uploaded: str | None, is_yanked: bool, **fields: str
) -> IndexFile | None:
    with contextlib.suppress(ValueError):
        parse = parse_wheel_filename if name.endswith(".whl") else parse_sdist_filename
        owner, version, *_ = parse(name)
        if owner == project:  # A folder of links holds the files of every project.
            time = datetime.datetime.fromisoformat(uploaded) if uploaded else None
            return IndexFile(name, version, uploaded=time, is_yanked=is_yanked, **fields)
    return None


def download(
    context: Context,
    hashes: Mapping[Path, str],
    *,
    url: str = "",
    index_url: str = "",
    settings: str = PIP_SETTINGS,
    report: ReportProgress = lambda done, total: None,
) -> None:
    """Fetch the index's file with the name of each path, all at once. `url` is for a single one.

    A file appears only if it has its hash. No version is resolved, so neither pip's
    constraints nor a `+local` build of the same version can get in the way.
    """
    done_by_size: dict[int, int] = {}  # pip's progress does not name the file.
    failed: list[str] = []

    def on_line(line: str) -> bool:
        if match := re.fullmatch(r"Progress (\d+) of (\d+)", line):
            done_by_size[int(match[2])] = int(match[1])
            report(sum(done_by_size.values()), sum(done_by_size))
        elif match := re.fullmatch(r"failed (\S*)", line):
            failed.append(match[1])
        return bool(match)

    with context.scratch() as scratch:
        folders = {path: scratch / str(number) for number, path in enumerate(hashes)}
        words = [word for path in hashes for word in (path.name, hashes[path], str(folders[path]))]
        env = pip.worker_variables(index_url, url)
        try:
            result = context.run([*pip.WORKER, "download", *words], env=env, on_line=on_line)
        finally:  # What has arrived is kept, however the run ends.
            for path in (path for path in hashes if (folders[path] / path.name).exists()):
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(folders[path] / path.name, path)
    if result.status:
        path = next((path for path in hashes if path.name in failed), next(iter(hashes)))
        what = url.rpartition("/")[2] or path.name
        raise download_failure(context, what, result.output, path.parent, settings)
