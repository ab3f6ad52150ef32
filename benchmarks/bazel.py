"""Times a folder of 50 sources, and Bazel 9 against Bazel 7.

    python benchmarks/bazel.py [--repeats N] [--json FILE]

The folder is built from a remote cache on loopback, against a build with no cache.
Its sources are small, so that the cost of each action shows.
"""

import contextlib
import http.server
import shutil
import threading
from collections.abc import Iterator

from common import Figures, Sandbox, in_turn, main

SOURCES = 50
SOURCE = (
    "#include <cmath>\n#include <vector>\nfloat F{0}(float x) {{ return std::sin(x * {0}); }}\n"
)
NO_DISK_CACHE = "--bazel_options=--disk_cache="


@contextlib.contextmanager
def remote_cache() -> Iterator[str]:
    stored: dict[str, bytes] = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_PUT(self) -> None:
            stored[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self.answer(200, b"")

        def do_GET(self) -> None:
            self.answer(200 if self.path in stored else 404, stored.get(self.path, b""))

        def answer(self, status: int, body: bytes) -> None:
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def fifty_sources(sandbox: Sandbox, *flags: str) -> float:
    """With a running server that has forgotten every output."""
    if not (folder := sandbox.scratch / "fifty").exists():
        folder.mkdir()
        for name in ("rms_norm.cc", "shapes.h"):
            shutil.copy(sandbox.checkout / "examples/rms_norm" / name, folder)
        sandbox.build("kernels", "fifty", "--name=fifty")
        for number in range(1, SOURCES):
            (folder / f"{number}.cc").write_text(SOURCE.format(number))
    sandbox.bazel("clean")
    return sandbox.build("kernels", "fifty", "--name=fifty", NO_DISK_CACHE, *flags)


def new_server(sandbox: Sandbox) -> float:
    sandbox.shut_down()
    return sandbox.build()


def measure(current: Sandbox) -> Figures:
    with remote_cache() as url:
        fifty_sources(current, f"--remote_cache={url}")
        cached = in_turn(
            lambda: fifty_sources(current, f"--remote_cache={url}"),
            lambda: fifty_sources(current),
            current.repeats,
        )

    with current.another("nine") as nine:
        (nine.checkout / ".bazelversion").write_text("9.0.0\n")
        return {
            "50 sources, a remote cache": cached,
            "Bazel 9, from an empty cache": nine.compare(current, Sandbox.build_from_nothing, 3),
            "Bazel 9, a new server": nine.compare(current, new_server, current.repeats),
            "Bazel 9, nothing changed": nine.compare(current, Sandbox.build, 3 * current.repeats),
        }


if __name__ == "__main__":
    main(__doc__, measure)
