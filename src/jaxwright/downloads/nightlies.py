"""Reads the index of JAX's nightly wheels, and pins a day of it."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from html.parser import HTMLParser
from urllib.parse import parse_qs, unquote, urldefrag, urljoin, urlsplit

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from jaxwright.downloads import pins, releases, wheels
from jaxwright.downloads.http import Client, NotServedError
from jaxwright.downloads.locks import LockedWheel, Locks, ReleaseLock
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host.context import Context
from jaxwright.wheel.distributions import DISTRIBUTIONS
from jaxwright.wheel.info import WheelInfo


@dataclass(frozen=True)
class Link:
    file: str
    url: str
    sha256: str  # Empty if the index gives none.


@dataclass(frozen=True)
class Index:
    context: Context
    client: Client
    days: dict[Version, list[Link]]  # Oldest first.

    @classmethod
    def read(cls, context: Context) -> "Index":
        if not context.nightly_index:
            raise UsageError(
                "Nightlies are turned off, by an empty --nightly_index or JAXWRIGHT_NIGHTLY_INDEX."
            )
        client, days = Client(context), defaultdict(list)

        def links(project: str) -> list[Link]:
            url = f"{context.nightly_index.rstrip('/')}/{project}/"
            with contextlib.suppress(*([] if project == "jax" else [NotServedError])):
                return links_in(*client.page(url + "index.html" * url.startswith("file:")), url)
            return []

        names = ["jax", *(project.name for project in DISTRIBUTIONS)]
        with context.console.step("Listing the nightlies"), ThreadPoolExecutor(len(names)) as pool:
            for link in (link for page in pool.map(links, names) for link in page):
                with contextlib.suppress(ValueError):
                    version = parse_wheel_filename(link.file)[1]
                    if version.is_devrelease and not version.local:
                        days[version].append(link)
        return cls(context, client, dict(sorted(days.items())))

    def wheels_of(self, version: Version) -> list[LockedWheel]:
        """A link with no hash is left out: nothing would say that the file is the same tomorrow."""
        return list(_with_hashes(self.days.get(version, ())))

    def unhashed(self, version: Version) -> list[str]:
        hashed = {wheel.file for wheel in self.wheels_of(version)}
        return [link.file for link in self.days.get(version, ()) if link.file not in hashed]

    def pin(self, version: Version, locks: Locks) -> ReleaseLock:
        """Lock that day. Only its `jax` wheel is downloaded, which is small and has the commit."""
        found = self.wheels_of(version)
        jax = next((wheel for wheel in found if wheel.is_jax), None)
        if jax is None:
            raise self.lacks(version, "jax")
        lock = locks.find_release(version)
        if not (lock and lock.jax == jax):
            path = wheels.path_of(self.context, jax)
            (url, *_) = (link.url for link in self.days[version] if link.file == jax.file)
            with self.context.scratch() as scratch:
                self.client.download(url, jax.sha256, path, scratch)
            lock = releases.lock_of(WheelInfo.of(path))
        return pins.merged_with_earlier(lock.with_wheels(found), locks)

    def lacks(self, version: Version, what: str) -> JaxwrightError:
        if version not in self.days:
            nearby = [str(day) for day in self.days if day < version][-1:]
            nearby += [str(day) for day in self.days if day > version][:1]
            hint = f"It has {' and '.join(nearby)}." if nearby else None
            return UsageError(f"The nightly index has no {version}.", hint)
        if unhashed := self.unhashed(version):
            return JaxwrightError(
                f"The nightly {version} has no {what} that can be pinned: the index gives no "
                f"SHA-256 for {unhashed[0]}."
            )
        return UsageError(f"The nightly {version} has no {what}.")


def links_in(page: str, url: str, asked: str) -> list[Link]:
    """Parse a page of a simple repository (PEP 503), but for what is yanked.

    It is at `url`, and `asked` is the address that led there, with any credentials.
    """
    found = []

    class Anchors(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            if tag == "a" and "data-yanked" not in dict(attrs):
                with contextlib.suppress(ValueError):
                    found.append(_link(urljoin(url, dict(attrs).get("href") or ""), asked))

    Anchors().feed(page)
    return found


def _link(href: str, page: str) -> Link:
    address, fragment = urldefrag(href)
    index, target = urlsplit(page), urlsplit(address)
    if target.scheme not in (index.scheme, "https"):
        raise ValueError("a server's page may not lead to a local file")
    if (target.scheme, target.netloc) == (index.scheme, index.netloc.rpartition("@")[2]):
        address = target._replace(netloc=index.netloc).geturl()  # With the index's credentials.
    sha256 = parse_qs(fragment).get("sha256", [""])[0].lower()
    return Link(unquote(target.path.rpartition("/")[2]), address, sha256)


def _with_hashes(links: Iterable[Link]) -> Iterator[LockedWheel]:
    for link in links:
        with contextlib.suppress(ValueError):
            yield LockedWheel(link.file, link.sha256)
