"""A PEP 503 index on loopback, whose nightlies are other wheels under a new version and commit."""

import base64
import contextlib
import http.server
import re
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

from jaxwright.host.files import sha256_of
from jaxwright.wheel.archive import read_wheel, write_wheel


def as_nightly(path, version, commit, folder):
    wheel, number = read_wheel(path), version.partition(".dev")[0]
    old = wheel.dist_info.removesuffix(".dist-info").split("-")[1]
    members = []
    for name, member in wheel.members.items():
        if name.endswith(".dist-info/METADATA"):
            # As on JAX's main branch, the last release's jaxlib is still accepted.
            text = member.text().replace(f"<={old}", f"<={number}")
            member = member.with_text(re.sub(f"(Version: |pjrt==){old}", rf"\g<1>{version}", text))
        elif re.fullmatch(r"(jax_plugins/)?\w+/version\.py", name):
            text = re.sub(r"(?m)^_version = .*", f'_version = "{number}"', member.text())
            text = re.sub(r"(?m)^_release_version.*", f"_release_version = '{version}'", text)
            text = re.sub(r"(?m)^_git_hash.*", "", text)
            recorded = None if name.startswith("jax_plugins") else commit  # PJRT's has none.
            member = member.with_text(f"{text}\n_git_hash = {recorded!r}\n")
        members.append(replace(member, name=name.replace(f"-{old}.", f"-{version}.")))
    made = Path(folder, re.sub(f"-{old}(-1)?-", f"-{version}-", path.name))
    write_wheel(made, members, wheel.dist_info.replace(old, version))
    return made


@dataclass
class NightlyIndex:
    folder: Path
    url: str = ""
    password: str = ""
    hashes: dict = field(default_factory=dict)  # What each file's link says.
    json: dict = field(default_factory=dict)  # PEP 691 pages, by project.
    requests: list = field(default_factory=list)
    errors: list = field(default_factory=list)  # The statuses of the next answers.

    def add(self, version, commit, wheels):
        self.folder.mkdir(exist_ok=True)
        for wheel in wheels:
            made = as_nightly(wheel, version, commit, self.folder)
            self.hashes[made.name] = sha256_of(made)

    def file(self, start):
        (name,) = (name for name in self.hashes if name.startswith(start))
        return name

    def downloads(self):
        names = (path.rpartition("/")[2] for path in self.requests if path.endswith(".whl"))
        return sorted("-".join(name.split("-")[:2]) for name in names)

    def page(self, project):
        links = [
            f'<a href="../../files/{name}{f"#sha256={digest}" if digest else ""}">{name}</a><br>'
            for name, digest in self.hashes.items()
            if name.partition("-")[0] == project.replace("-", "_")
        ]
        return (
            f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>".encode() if links else b""
        )

    @contextlib.contextmanager
    def served(self, tls=None):
        index = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                index.requests.append(self.path)
                with contextlib.suppress(IndexError):
                    return self.send_error(index.errors.pop(0))
                _, kind, name, *_ = self.path.split("/")
                token = base64.b64encode(f"me:{index.password}".encode()).decode()
                if index.password and self.headers["Authorization"] != f"Basic {token}":
                    return self.send_error(401)
                body = index.page(name) if kind == "simple" else (index.folder / name).read_bytes()
                content_type = "text/html" if kind == "simple" else "binary/zip"
                if name in index.json:
                    body, content_type = index.json[name], "application/vnd.pypi.simple.v1+json"
                if not body:
                    return self.send_error(404)
                self.send_response(200)
                self.send_header("Content-Type", content_type)
                self.send_header("Content-Length", len(body))
                self.end_headers()
                return self.wfile.write(body * (self.command == "GET"))

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            if tls:  # Each handler shakes hands, so that no client waits for another.
                server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            self.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/simple/"
            yield self
            server.shutdown()
