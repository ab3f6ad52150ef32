"""A real remote execution server on loopback, whose workers see nothing of ours."""

import contextlib
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(sys.prefix, "buildbox/buildstream/subprojects/buildbox")

# An action's inputs are its root folder. This adds /usr, and notes what ran.
BWRAP = """\
#!/bin/bash
before=()
while [[ $# -gt 0 && ! ($1 == --bind && $3 == /) ]]; do before+=("$1"); shift; done
[[ $# -eq 0 ]] && exec {bwrap} "${{before[@]}}"
echo "$*" >> {folder}/actions
while [[ -e {folder}/hold ]]; do sleep 0.1; done
exec {bwrap} "${{before[@]}}" "${{@:1:3}}" --ro-bind /usr /usr --ro-bind /bin /bin \\
  --ro-bind /lib /lib --ro-bind /lib64 /lib64 "${{@:4}}"
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    raise AssertionError("it never happened")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass
class BuildBox:
    folder: Path
    bwrap: Path
    port: int = 0

    @property
    def url(self):
        return f"grpc://127.0.0.1:{self.port}"

    @property
    def hold(self):
        """While this file exists, an action that has started does not finish."""
        return self.folder / "hold"

    def start(self):
        self.port = self.port or free_port()
        script = self.folder / "bin/bwrap"
        script.parent.mkdir(parents=True, exist_ok=True)
        paths = {"bwrap": self.bwrap, "folder": self.folder}
        script.write_text(BWRAP.format(**{n: shlex.quote(str(p)) for n, p in paths.items()}))
        script.chmod(0o755)
        (self.folder / "actions").write_text("")
        options = [f"--bind=127.0.0.1:{self.port}", f"--buildbox-run={PROGRAMS}/buildbox-run"]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                [
                    PROGRAMS / "buildbox-casd",
                    *options,
                    "--cache-failures=false",
                    self.folder / "cas",
                ],
                env={"PATH": f"{script.parent}:/usr/bin:/bin"},
                stdout=log,
                stderr=log,
                process_group=0,
            )
        wait_until(lambda: is_listening(self.port))
        return self

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def actions(self):
        """Returns the name of what each action was to make, since the last call."""
        lines = (self.folder / "actions").read_text().splitlines()
        (self.folder / "actions").write_text("")
        return sorted(line.rpartition("/")[2] for line in lines if " -o " in line)
