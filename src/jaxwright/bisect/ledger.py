"""The outcomes of a search that has not finished, so that the next run can carry on from them."""

import contextlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from jaxwright.bisect.outcome import Outcome
from jaxwright.bisect.request import BisectRequest
from jaxwright.bisect.store import folder_in
from jaxwright.host.context import Context
from jaxwright.host.files import (
    dump_document,
    load_document,
    sha256_of,
    short_digest,
    signature_of,
    write_if_changed,
)

SCHEMA = 1
_VALID_SECONDS = 7 * 24 * 3600
_HASHED_UP_TO = 1 << 24
# These differ from one shell to the next, and say nothing about the command.
_INCIDENTAL = re.compile(r"_|OLDPWD|SHLVL|COLUMNS|LINES|(SSH|TERM|TMUX|XDG_SESSION|JAXWRIGHT).*")


class Ledger:
    def __init__(self, context: Context, request: BisectRequest, python: str) -> None:
        variables = sorted(v for v in context.environ.items() if not _INCIDENTAL.fullmatch(v[0]))
        how = (request.command, request.requires, request.measure, request.match, request.timeout)
        key = short_digest(repr([Path.cwd(), python, request.cuda_major, how, variables]))
        self.path = folder_in(context) / "records" / f"trials-{key}.json"
        self._outcomes: dict[str, list[Outcome]] = {}
        self._files: dict[str, str] = {}
        with contextlib.suppress(OSError, KeyError, TypeError, ValueError):
            stored = load_document(self.path.read_bytes(), SCHEMA, self.path)
            is_recent = time.time() - self.path.stat().st_mtime < _VALID_SECONDS
            if is_recent and all(_state_of(Path(f)) == was for f, was in stored["files"].items()):
                outcomes = stored["outcomes"].items()
                self._outcomes = {name: [Outcome(**o) for o in runs] for name, runs in outcomes}
                self._files = stored["files"]
        self.watch([*request.named_files, *_files_of(request.requires)])

    def __len__(self) -> int:
        return sum(map(len, self._outcomes.values()))

    def watch(self, files: Iterable[Path]) -> None:
        """A later change to any of these files makes the outcomes void."""
        for file in map(Path.absolute, files):
            if str(file) not in self._files:
                self._files[str(file)] = _state_of(file)

    def find(self, build: str, number: int) -> Outcome | None:
        runs = self._outcomes.get(build, [])
        return runs[number] if number < len(runs) else None

    def add(self, build: str, outcome: Outcome) -> None:
        self._outcomes.setdefault(build, []).append(outcome)
        outcomes = {name: list(map(asdict, runs)) for name, runs in self._outcomes.items()}
        document = dump_document(SCHEMA, {"files": self._files, "outcomes": outcomes})
        write_if_changed(self.path, document, 0o600)

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)


def _state_of(file: Path) -> str:
    with contextlib.suppress(OSError):
        return sha256_of(file) if file.stat().st_size < _HASHED_UP_TO else signature_of(file)
    return ""


def _files_of(requires: Iterable[str]) -> Iterator[Path]:
    """Yield the requirements that are files, and the Python of those that are folders."""
    for url in re.findall(r"file://[^\s\[]+", "\n".join(requires)):
        yield (path := Path(url2pathname(urlsplit(url).path)))
        for parent, folders, names in os.walk(path):
            folders[:] = [f for f in folders if not f.startswith(".") and f != "site-packages"]
            yield from (Path(parent, name) for name in names if name.endswith((".py", ".toml")))
