"""Our Windows jaxlib and its cache, under Wine. The Python is conda-forge's, for Windows."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from cache_package import entry_files
from harness import wheels_in
from jaxwright.downloads import conda
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.conda_unpacking import unpack
from jaxwright.host.context import Context

pytestmark = pytest.mark.thorough

PYTHON = CondaLock.read(Path(__file__).with_name("windows-python.json"))
# These name their build folder, and ours may be too long to take its place.
NOT_RELOCATABLE = r"Library/bin/(openssl|c_rehash).*|DLLs/_tkinter\..*|.*\.pdb"
# Each argument is a size to compile for. No Windows code page has all letters of the name.
PROGRAM = """
import collections, json, sys, jax, numpy as np
events = collections.Counter()
jax.monitoring.register_event_listener(lambda name, **_: events.update([name.rpartition("/")[2]]))
def größe_θ(x):
    return x * 2
for size in map(int, sys.argv[1:]):
    assert np.asarray(jax.jit(größe_θ)(np.ones(size))).tolist() == [2] * size
print(json.dumps([events["cache_hits"], events["cache_misses"]]))
"""


@dataclass
class Windows:
    drive: Path
    variables: dict
    cache: str = ""  # The name of the compilation cache on that drive.

    @property
    def folder(self):
        return self.drive / self.cache

    def start(self, *arguments, **settings):
        env = self.variables | {"JAX_COMPILATION_CACHE_DIR": f"C:\\{self.cache}"} | settings
        command = ["timeout", "300", "wine", "C:\\python\\python.exe", *map(str, arguments)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, cwd=self.drive, env=env, **pipes)

    def compile(self, *sizes, **settings):
        """Returns the counts of hits and of writes."""
        return json.loads(finish(self.start("program.py", *sizes, **settings))[0])

    def tool(self, *arguments, status=0):
        return finish(self.start("-m", "jaxlib.cache", *arguments), status)[0]


class WineCrashedError(Exception):
    pass


def finish(process, status=0):
    errors = ""
    with process:
        for line in process.stderr:
            errors += line.decode(errors="replace")
            if b"wine: Unhandled page fault" in line:
                process.terminate()  # It would wait for a debugger.
                raise WineCrashedError(errors)
        out = process.stdout.read().decode(errors="replace")
    assert process.returncode == status, errors
    assert "Traceback" not in errors
    return out, errors


@pytest.fixture(scope="module")
def machine(checkout, stock_jax, store, tmp_path_factory):
    assert shutil.which("wine"), "install Wine, as `ci/run_tests.sh --thorough` does for root"
    home = tmp_path_factory.mktemp("wine")
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "WINEPREFIX": str(home / "prefix"),
        "WINEDEBUG": "-all",
        # Wine would download the first two, and its own ucrtbase lacks functions that NumPy calls.
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;ucrtbase=n;winedbg.exe=d",
        "PYTHONWARNINGS": "ignore:cloud_tpu_init",  # Wine shows JAX a part of Linux's /sys.
        "JAX_PLATFORMS": "cpu",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "0",
    }
    try:
        without_python = variables | {"WINEDLLOVERRIDES": "mscoree=;mshtml="}
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)  # Its services keep a pipe.
        (home / "prefix").mkdir()
        subprocess.run(["wineserver", "-p"], env=without_python, timeout=60, **quiet)
        subprocess.run(["winecfg", "-v", "win10"], env=without_python, timeout=600, **quiet)
        drive = home / "prefix/drive_c"
        conda.download(Context(), PYTHON, home / "channel")
        for package in PYTHON.packages:
            archive = home / "channel" / package.subdir / package.file
            unpack(archive, drive / "python", left_out=NOT_RELOCATABLE)

        checkout.build(home / "dist", "--target_cpu=windows", "--python_version=3.12")
        site = drive / "python/Lib/site-packages"
        target = f"--target={site}", "--python-platform=windows", "--python-version=3.12"
        wheel = wheels_in(home / "dist")["jaxlib"]
        jax = f"jax=={wheel.name.split('-')[1].partition('+')[0]}"
        stock_jax.uv("pip", "install", f"--python={stock_jax.interpreter}", *target, wheel, jax)
        # Python's question to WMI crashes Wine.
        (site / "sitecustomize.py").write_text("import sys\nsys.modules['_wmi'] = None\n")
        (drive / "program.py").write_text(PROGRAM, encoding="utf-8")
        yield Windows(drive, variables)
    finally:
        subprocess.run(["wineserver", "-k"], env=variables, timeout=60)


def under_wine(scenario):
    """Runs it with an empty cache, and starts it again if Wine crashes.

    About one JAX process in eight crashes in the heap of Wine 8.0. That happens with JAX's own
    cache too, and as early as `import jax`. A crash that comes every time still fails the test.
    """

    def test(machine):
        for attempts_left in reversed(range(8)):
            try:
                scenario(replace(machine, cache=f"{scenario.__name__} {attempts_left}"))
                return
            except WineCrashedError:
                if not attempts_left:
                    raise

    return test


@under_wine
def test_a_compile_and_then_a_hit(windows):
    assert windows.compile(3) == [0, 1]
    assert windows.compile(3, 4) == [1, 1]
    assert json.loads(windows.tool("stats", "--json"))["entries"] == 2  # So they are ours.
    assert len(os.listdir(windows.folder)) == 2  # noqa: PTH208


@under_wine
def test_two_processes_share_a_capped_cache(windows):
    windows.compile(100)
    cap = 6 * entry_files(windows.folder)[0].stat().st_size
    settings = {"JAX_COMPILATION_CACHE_MAX_SIZE": str(cap)}
    orders = range(101, 161), range(160, 100, -1)
    for process in [windows.start("program.py", *sizes, **settings) for sizes in orders]:
        out, errors = finish(process)
        assert sum(json.loads(out)) == 60
        assert not errors

    entries = entry_files(windows.folder)
    assert cap * 0.6 < sum(entry.stat().st_size for entry in entries) <= cap
    beside = {entry.name.replace("-cache", "-atime") for entry in entries}
    assert {p.name for p in windows.folder.iterdir() if p not in entries} == {".lockfile", *beside}
    assert json.loads(windows.tool("verify", "--json"))["sound"] == len(entries)


@under_wine
def test_a_damaged_entry_is_replaced(windows):
    windows.compile(3)
    (entry,) = entry_files(windows.folder)
    entry.write_bytes(entry.read_bytes()[:-9])
    assert "1 damaged" in windows.tool("verify", status=1)
    out, errors = finish(windows.start("program.py", 3))
    assert json.loads(out) == [0, 1]
    assert "DamagedEntryError" in errors
    assert windows.compile(3) == [1, 0]


@under_wine
def test_an_entry_that_is_open_elsewhere_costs_no_write(windows):
    """Windows can neither delete nor replace it."""
    windows.compile(3)
    (entry,) = entry_files(windows.folder)
    hold = "import glob, sys; f = open(glob.glob(sys.argv[1])[0]); print(flush=True); input()"
    holder = windows.start("-c", hold, f"{windows.cache}/*-cache")
    holder.stdout.readline()
    cap = str(entry.stat().st_size * 3 // 2)
    out, errors = finish(windows.start("program.py", 4, 5, JAX_COMPILATION_CACHE_MAX_SIZE=cap))
    assert (json.loads(out), errors) == ([0, 2], "")
    assert entry.exists()
    assert json.loads(windows.tool("prune", "--max_size=0", "--json", status=1))["kept"] == 1
    holder.communicate(b"\n")


@under_wine
def test_the_tools(windows):
    by_address = {"JAX_COMPILATION_CACHE_DIR": f"file:///C:/{windows.cache}"}
    windows.compile(3, **by_address)
    windows.compile(3, 4, **by_address)
    assert "by 1 hit" in windows.tool("stats")
    explained = windows.tool("explain", "--last=1", f"file:///C:/{windows.cache}")
    assert "It differs from the nearest entry" in explained
    assert "jit_gr" in explained
    assert "Removed 2 entries" in windows.tool("prune", "--max_size=0")
    assert windows.compile(3, **by_address) == [0, 1]
    assert (
        json.loads(windows.tool("explain", "--last=1", "--json"))["misses"][0]["cause"] == "pruned"
    )
