"""The child process that lists and downloads files with pip's own HTTP session.

    settings                            print the network settings of `pip install`
    list PROJECT...                     print each project's files
    download (FILE SHA256 FOLDER)...    put each file into its folder. An empty hash accepts any

Only pip knows all of its proxies, certificates, credentials and retries, and its commands can
neither list files nor fetch one by name. So this uses pip's internals, and pyproject.toml bounds
pip's version. Addresses may hold passwords, so they come in variables, not in arguments.
"""

import hashlib
import json
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from pip._internal.commands.install import InstallCommand
from pip._internal.index.collector import IndexContent, parse_links
from pip._internal.models.index import PyPI
from pip._internal.models.link import Link
from pip._internal.network.download import Downloader
from pip._internal.utils.misc import redact_auth_from_url
from pip._internal.utils.urls import url_to_path

_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html; q=0.1"
_SETTINGS = """cert client_cert extra_index_urls find_links index_url keyring_provider no_index
proxy timeout trusted_hosts""".split()  # noqa: SIM905

_command = InstallCommand("install", "")
options = _command.parse_args(["--no-cache-dir"])[0]
options.no_input = options.no_input or options.keyring_provider == "auto"
if _index := os.environ.get("JAXWRIGHT_WORKER_INDEX"):
    options.index_url, options.no_index = _index, False
    options.extra_index_urls, options.find_links = [], []
session = _command._build_session(options)
session.auth.prompting = False


class DownloadError(Exception):
    """Its arguments are the file's name, and what went wrong."""


def _pages(project: str) -> list[str]:
    indexes = [] if options.no_index else [options.index_url, *options.extra_index_urls]
    places = [f"{index.rstrip('/')}/{project}/" for index in indexes] + options.find_links
    return [p if "://" in p else Path(p).expanduser().absolute().as_uri() for p in places]


def _links(page: str, failures: list[str]) -> list[Link]:
    """A page that is not there is empty. Any other failure is noted."""
    if page.startswith("file:"):
        path = Path(url_to_path(page))
        if path.is_dir() and not (path / "index.html").exists():
            return [Link(file.as_uri()) for file in sorted(path.iterdir())]
        if path.suffix == ".whl":
            return [Link(page)]
        page = (path / "index.html" if path.is_dir() else path).as_uri()
    try:
        response = session.get(page, headers={"Accept": _ACCEPT, "Cache-Control": "max-age=0"})
        if response.status_code == 404:
            return []
        response.raise_for_status()
        kind = response.headers.get("Content-Type", "")
        links = parse_links(IndexContent(response.content, kind, None, response.url, False))
        # A server's page may not lead to a local file.
        return [link for link in links if page.startswith("file:") or not link.is_file]
    except Exception as error:  # The errors of pip, requests and json have no common base class.
        failures.append(f"{redact_auth_from_url(page)}: {_described(error)}")
        return []


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error} {getattr(error, 'context', None) or ''}".strip()


def _files(project: str, failures: list[str]) -> list[dict[str, Any]]:
    return [
        {
            "name": link.filename,
            "url": link.url_without_fragment,
            "sha256": link._hashes.get("sha256", "").lower(),
            "uploaded": link.upload_time and link.upload_time.isoformat(),
            "is_yanked": link.is_yanked,
            "requires_python": link.requires_python or "",
        }
        for page in _pages(project)
        for link in _links(page, failures)
    ]


def _copies_of(file: str, failures: list[str]) -> Iterator[Link]:
    if url := os.environ.get("JAXWRIGHT_WORKER_URL"):
        yield Link(url)
        return
    pages = _pages(file.partition("-")[0].replace("_", "-").lower())
    for page in sorted(pages, key=lambda page: not page.startswith("file:")):
        yield from (link for link in _links(page, failures) if link.filename == file)


def _download(file: str, sha256: str, folder: Path) -> None:
    """Try each file of that name, since a folder in pip's settings may hold a rebuilt one."""
    folder.mkdir(parents=True, exist_ok=True)
    failures: list[str] = []
    for link in _copies_of(file, failures):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            try:
                if link.is_file:
                    path = Path(shutil.copyfile(link.file_path, Path(scratch, file)))
                else:
                    path = Path(Downloader(session, "raw")(link, scratch)[0])
            except Exception as error:
                failures.append(_described(error))
                continue
            with path.open("rb") as content:
                found = hashlib.file_digest(content, "sha256").hexdigest()
            if sha256 in ("", found):
                path.replace(folder / file)
                return
            failures.append(f"hash mismatch: it is {found}, but the lock says {sha256}")
    raise DownloadError(file, "\n".join(failures) or f"No matching distribution: {file}")


def _download_all(files: Sequence[str], hashes: Sequence[str], folders: Sequence[str]) -> None:
    pool = ThreadPoolExecutor(len(files))
    jobs = [
        pool.submit(_download, *job) for job in zip(files, hashes, map(Path, folders), strict=True)
    ]
    for job in as_completed(jobs):
        if error := job.exception():
            file, why = error.args if isinstance(error, DownloadError) else ("", _described(error))
            print(f"\nfailed {file}\n{why}", flush=True)
            os._exit(1)  # The other threads cannot be stopped, and may have minutes to go.


def main(action: str, *arguments: str) -> int:
    logging.basicConfig(level=logging.INFO, format="%(message)s")  # pip then reports progress.
    if action == "download":
        _download_all(arguments[0::3], arguments[1::3], arguments[2::3])
        return 0
    if action == "settings":
        answer = {name: getattr(options, name) for name in _SETTINGS}
        answer["has_default_index"] = options.index_url == PyPI.simple_url
    else:
        failures: list[str] = []
        with ThreadPoolExecutor(len(arguments)) as pool:
            files = list(pool.map(lambda project: _files(project, failures), arguments))
        answer = {"files": files, "failures": failures}
    print("\nanswer", json.dumps(answer))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
