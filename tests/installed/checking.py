"""Runs `smoke` and `doctor` on real environments, and plants faults in those."""

import contextlib
import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

from fake_wheels import LINUX, write_zip
from jaxwright.cli import main

NEWEST = "0.12.1"


class Results(dict):
    def with_status(self, status):
        return [name for name, check in self.items() if check["status"] == status]

    def only_fault(self):
        (name,) = self.with_status("fail") + self.with_status("warn")
        return name

    def said(self, name):
        return "{status}: {detail}\nfix: {fix}".format(**self[name])


def run(stock_jax, *arguments, status, **env):
    """The report of a command, having checked its exit status."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        for name in list(os.environ):
            if name.startswith(("JAX_", "XLA_", "CUDA_", "LD_LIBRARY_PATH", "PYTHONPATH")):
                patch.delenv(name)
        cache = os.environ.get("JAXWRIGHT_TEST_CACHE") or stock_jax.folder
        for name, value in {"JAXWRIGHT_CACHE_DIR": cache, **env}.items():
            patch.setenv(name, str(value))
        report = Path(folder, "report.json")
        assert main([*map(str, arguments), f"--json={report}"]) == status
        checks = json.loads(report.read_text())["checks"] if report.exists() else []
    return Results({check["id"]: check for check in checks})


def mend(stock_jax, fix):
    """Runs the commands of a fix, and returns the variables that they set."""
    env = {}
    for program, *arguments in map(shlex.split, fix.split(" && ")):
        if program == "uv":
            stock_jax.uv(*arguments)
        elif program == "export":
            env.update([arguments[0].split("=", 1)])
        elif program != "unset":
            subprocess.run([program, *arguments], check=True)
    return env


def compiled(library, source):
    library.parent.mkdir(exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    return library


def site_packages(python):
    return next(python.parents[1].glob("lib/python*/site-packages"))


@contextlib.contextmanager
def planted(root, files):
    """Swaps in new files, since the old are links to uv's cache. None stands for no file."""
    kept = Path(tempfile.mkdtemp(dir=root.parent))
    paths = [root / name for name in files]
    made = {folder for path in paths for folder in path.parents if not folder.exists()}
    try:
        for index, (path, content) in enumerate(zip(paths, files.values(), strict=True)):
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists():
                path.rename(kept / str(index))
            if content is not None:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        yield
    finally:
        for index, path in enumerate(paths):
            path.unlink(missing_ok=True)
            if (kept / str(index)).exists():
                (kept / str(index)).rename(path)
        for folder in (kept, *sorted(made, reverse=True)):
            folder.rmdir()


def wheel(folder, name, files, version="1.0", *, plugin=None, requires=(), tag=f"py3-none-{LINUX}"):
    """`plugin` is the module of its entry point."""
    info = f"{name}-{version}.dist-info"
    headers = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{headers}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    if plugin:
        files[f"{info}/entry_points.txt"] = f"[jax_plugins]\n{name} = {plugin}\n"
    return write_zip(Path(folder, f"{name}-{version}-{tag}.whl"), files, info)
