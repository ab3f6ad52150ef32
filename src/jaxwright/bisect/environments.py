"""Makes the environment of each build, one at a time and on a thread of its own."""

import contextlib
import datetime
import itertools
import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from jaxwright.bisect import hook
from jaxwright.bisect.builds import Build, Release, is_native
from jaxwright.bisect.history import History
from jaxwright.bisect.releases import native_packages
from jaxwright.bisect.request import BisectRequest
from jaxwright.bisect.store import SMALL, Store, shelf_for
from jaxwright.downloads import index
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.host.files import write_if_changed
from jaxwright.host.process import Children
from jaxwright.scratch import Environment, UnresolvableError, version_in

_KEPT = 8  # Environments. Their files are links into the store.
# A release may need a version of a dependency that came out just after it.
_GRACE = datetime.timedelta(days=2)
# These would tie each environment to the store, or to one version of JAX.
_NOT_FOR_UV = ("UV_LINK_MODE", "UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE_NEWER", "UV_NO_CACHE")


@frozen
class Prepared:
    folder: Path
    installed: Mapping[str, str]  # The version of each package.
    shelves: frozenset[str]


class Environments:
    def __init__(
        self, context: Context, request: BisectRequest, interpreter: Path, folder: Path
    ) -> None:
        environ = {name: v for name, v in context.environ.items() if name not in _NOT_FOR_UV}
        # With children of its own, so that work that nobody waits for can be stopped.
        self._context = replace(context, environ=environ, children=Children())
        self._request, self._interpreter, self.folder = request, interpreter, folder
        self.bytecode = folder / "bytecode"
        self._store = Store(self._context, request.max_disk_gb * 1e9)
        self._worker, self._lock = ThreadPoolExecutor(1), threading.Lock()
        self._made: dict[Build, Future[Prepared]] = {}  # The last one was used last.
        self._current: Build | None = None
        self._resolved: dict[Release, dict[str, str]] = {}
        self._numbers = itertools.count()

    def get(self, build: Build) -> Prepared:
        """Raises UnresolvableError if the build cannot be installed."""
        with self._lock:
            self._current = build = build.setting({})
            for other, future in list(self._made.items()):
                if other != build and future.cancel():
                    del self._made[other]
            future = self._start(build)
        return future.result()

    def prepare(self, builds: Iterable[Build]) -> None:
        """Start on builds that may be needed next."""
        with self._lock:
            for build in builds:
                self._start(build)

    def close(self) -> None:
        self._context.children.stop(KeyboardInterrupt())
        self._worker.shutdown(cancel_futures=True)

    def _start(self, build: Build) -> Future[Prepared]:
        started = self._made.pop(build, None)
        self._made[build] = started or self._worker.submit(self._make, build)
        return self._made[build]

    def _make(self, build: Build) -> Prepared:
        folder = self.folder / f"env-{next(self._numbers)}"
        with self._store.shelf(SMALL) as shelf:
            environment = Environment.create(self._using(shelf), self._interpreter, folder)
            if build.release not in self._resolved:
                self._resolved[build.release] = self._resolve(environment, build.release)
        exact = self._resolved[build.release] | {name: f"{name}=={v}" for name, v in build.swaps}
        installed = {name: version_in(exact, name) for name in exact}
        nightly = {str(parse_wheel_filename(file.name)[0]): file for file in build.nightly}
        installed |= {name: str(file.version) for name, file in nightly.items()}

        shelves: dict[str, dict[str, str]] = defaultdict(dict)
        for name, line in exact.items():
            # `==` would also accept a team's own build of that version.
            shelves[shelf_for(name, installed[name])][name] = line.replace("==", "===")
        # uv would serve an old build of a folder that the user has edited since.
        local = {n: shelves[shelf_for(n, "")].pop(n) for n in exact if not installed[n]}
        for name, lines in shelves.items():
            with self._store.shelf(name) as shelf:
                for package in lines.keys() & nightly.keys():
                    lines[package] = self._downloaded(nightly[package], shelf).as_uri()
                if lines:
                    Environment(self._using(shelf), folder).install(lines)
        if local:
            Environment(self._using(self.folder / "local"), folder).install(local)

        site = environment.site_packages
        shutil.copyfile(hook.__file__, site / "_jaxwright_trial.py")
        (site / "_jaxwright_trial.pth").write_text("import _jaxwright_trial\n")
        if build.is_disguised:
            _disguise(site, build.release)
        if build.commit and self._request.jax_source:
            History(self._context, self._request.jax_source).export(build.commit, site)
            _accept_any_jaxlib(site)
        prepared = Prepared(folder, installed, frozenset(shelves))
        self._tidy(prepared)
        return prepared

    def _resolve(self, environment: Environment, release: Release) -> dict[str, str]:
        own = dict.fromkeys(native_packages(self._request.cuda_major), release.jaxlib)
        own["jax"] = release.version
        pinned = [f"{n}{'[with-cuda]' * n.endswith('plugin')}==={v}" for n, v in own.items()]
        wanted, as_of = [*pinned, *self._request.requires], release.date and release.date + _GRACE
        # Some of JAX's own files were uploaded long after their release.
        undated = [f"--exclude-newer-package={name}=false" for name in own if as_of]
        try:
            return environment.resolve(wanted, as_of=as_of, options=undated)
        except UnresolvableError:
            if not self._request.requires:
                raise
        # The user's requirements are newer than the release. Change as little as they allow.
        dated = environment.resolve(pinned, as_of=as_of, options=undated)
        with contextlib.suppress(UnresolvableError):
            return environment.resolve(wanted, preferred=dated.values())
        # They rule this JAX out. Whether they are right to is what a trial shows.
        (environment.folder / "jax.txt").write_text("\n".join(pinned))
        return environment.resolve(wanted, preferred=dated.values(), options=["--override=jax.txt"])

    def _downloaded(self, file: index.IndexFile, shelf: Path) -> Path:
        if not (path := shelf / file.name).exists():
            at, flag = self._context.nightly_index, "--nightly_index"
            index.download(
                self._context, {path: file.sha256}, url=file.url, index_url=at, settings=flag
            )
        return path

    def _using(self, shelf: Path) -> Context:
        environ = {**self._context.environ, "UV_CACHE_DIR": str(shelf / "uv")}
        return replace(self._context, environ=environ)

    def _tidy(self, newest: Prepared) -> None:
        """A shelf's space is only free once the environments that link to it are gone too."""
        with self._lock:
            ready = dict(self._ready())
            needed = [newest, *(ready[build] for build in ready if build == self._current)]
            keep = {name for prepared in needed for name in prepared.shelves}
            gone = self._store.make_room(keep, {n for p in ready.values() for n in p.shelves})
            for build, prepared in ready.items():
                if build != self._current and (prepared.shelves & gone or len(self._made) > _KEPT):
                    del self._made[build]
                    shutil.rmtree(prepared.folder)
                    compiled = self.bytecode.joinpath(*prepared.folder.parts[1:])
                    shutil.rmtree(compiled, ignore_errors=True)

    def _ready(self) -> Iterator[tuple[Build, Prepared]]:
        for build, future in self._made.items():
            if future.done() and not future.exception():
                yield build, future.result()


def _disguise(site: Path, release: Release) -> None:
    """Files are replaced and never edited, because they are links into the store."""
    claim = f"\n__version__ = '{release.jaxlib}'\n__version_info__ = {release.jaxlib.release}\n"
    for path in site.glob("*/version.py"):
        if is_native(path.parent.name.replace("_", "-")):
            write_if_changed(path, path.read_bytes() + claim.encode())


def _accept_any_jaxlib(site: Path) -> None:
    """The last commits before a release ask for that release's jaxlib, but seldom need it."""
    path = site / "jax/version.py"
    minimum = rb"(?m)^(_minimum_jaxlib_version = ).*"
    write_if_changed(path, re.sub(minimum, rb"\1'0'", path.read_bytes()))
