"""Running programs, and what is said and logged about them."""

import contextlib
import errno
import fcntl
import shlex
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxwright.bazel import locate
from jaxwright.bazel.workspace import BUNDLED_LOCKS
from jaxwright.downloads.locks import Locks
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host import process
from jaxwright.host.console import Console
from jaxwright.host.context import Context
from jaxwright.host.redact import redact
from jaxwright.scratch import Failure

pytestmark = pytest.mark.processes


@given(st.lists(st.text(), min_size=1))
def test_a_printed_command_pastes_back(words):
    assert shlex.split(process.pasteable(words)) == [redact(word) for word in words]


@pytest.mark.parametrize(
    "text",
    [
        "https://me:hunter2@host/simple",
        "https://me:a@hunter2@host/simple",
        "https://host/conda/t/hunter2/conda-forge",
        "https://host/x?a=b&X-Amz-Signature=hunter2",
        "--remote_header=Authorization=Bearer hunter2",
        "--bes_header x-api-key=hunter2 --jobs=2",
        "--repo_env=GITHUB_TOKEN=hunter2",
    ],
)
def test_credentials_reach_neither_screen_nor_log(tmp_path, capsys, text):
    console = Console(verbose=True)
    with console.logging_to(tmp_path / "logs"):
        result = Context(console).run(["echo", text])
    assert result.output == text
    for written in (capsys.readouterr().out, console.log_path.read_text()):
        assert written.count("****") == 2
        assert "hunter2" not in written


def test_a_time_limit_reaches_grandchildren():
    result = Context().run(["sh", "-c", "sleep 600 & wait"], timeout=0.2)
    assert result.ending == "did not finish in time"


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    return False


def assert_ends(pid):
    deadline = time.monotonic() + 30
    while is_running(pid):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_what_a_group_leaves_running_is_stopped():
    result = Context().run(["sh", "-c", "sleep 600 & echo $!; exit 3"], as_group=True)
    assert result.status == 3
    assert_ends(result.output)


def test_an_interrupt_stops_the_whole_group():
    def interrupt(line):
        raise KeyboardInterrupt(line)

    with pytest.raises(KeyboardInterrupt) as stopped:
        Context().run(["sh", "-c", "sleep 600 & echo $!; wait"], on_line=interrupt, as_group=True)
    assert_ends(stopped.value.args[0])


def test_an_interrupt_reaches_compilers_that_have_groups_of_their_own():
    def interrupt(line):
        raise KeyboardInterrupt(line)

    ninja = "import subprocess as s; c = s.Popen(['sleep', '60'], process_group=0); print(c.pid)"
    with pytest.raises(KeyboardInterrupt) as stopped:
        Context().run(
            [sys.executable, "-uc", f"{ninja}; c.wait()"], on_line=interrupt, as_group=True
        )
    assert_ends(stopped.value.args[0])


def test_a_failure_names_the_last_exception_and_its_line(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("try:\n  {}[1]\nexcept KeyError:\n  int('x')\n")
    failure = Failure.of(Context().run([sys.executable, script]))
    assert (failure.exception, failure.frames) == ("ValueError", ((str(script), 4),))


def test_a_file_system_with_no_locks_is_named(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.raises(JaxwrightError) as error, Context().locked(tmp_path / "lock", "it"):
        pass
    assert str(tmp_path / "lock") in error.value.message
    assert "JAXWRIGHT_CACHE_DIR" in error.value.hint


def test_a_crash_names_its_signal():
    result = Context().run([sys.executable, "-c", "import os; os.abort()"])
    assert result.ending == "was killed by SIGABRT"


def test_the_first_failure_stops_the_other_jobs():
    def fail():
        raise UsageError("first")

    context, other = Context(), Context()
    with pytest.raises(UsageError, match="first"):
        context.children.in_parallel([lambda: context.run(["sleep", "600"]), fail])
    assert other.run(["true"]).status == 0


def test_each_refused_bazel_is_explained(tmp_path, monkeypatch, capsys):
    scripts = ["echo bazel 6.5.0", "echo bazel 7.7.1rc2", "echo no java; exit 3", "echo hello"]
    for number, script in enumerate(scripts):
        (tmp_path / str(number)).mkdir()
        (tmp_path / f"{number}/bazel").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / f"{number}/bazel").chmod(0o755)
    monkeypatch.setenv("PATH", ":".join(str(tmp_path / str(n)) for n in range(len(scripts))))

    chosen = locate.choose(Context(), ["7.7.1"], tmp_path, None, Locks.read([BUNDLED_LOCKS]))
    assert chosen.lock.version == "7.7.1"
    assert [line.partition("bazel: ")[2] for line in capsys.readouterr().out.splitlines()] == [
        "it is Bazel 6.5.0, not 7.7.1.",
        "it is Bazel 7.7.1rc2, not 7.7.1.",
        "it exited with status 3 (no java).",
        "it does not print a Bazel version.",
    ]
    with pytest.raises(UsageError, match=r"is refused: it is Bazel 6\.5\.0"):
        locate.choose(
            Context(), "7.7.1", tmp_path, str(tmp_path / "0/bazel"), Locks.read([BUNDLED_LOCKS])
        )
