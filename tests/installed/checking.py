"""Runs `smoke` and `doctor` on real environments, plants faults in those, and runs the fixes."""

import contextlib
import functools
import json
import os
import shlex
import subprocess
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from uv import find_uv_bin

from fake_wheels import LINUX, record_hash
from jaxwright.checks.inspection.prober import PROBES
from jaxwright.cli import main
from jaxwright.downloads import uv
from jaxwright.host.context import Context

NEWEST = "0.12.1"

COMPUTE = "import jax; assert jax.jit(lambda x: x + 1)(1) == 2"
# What the checks import, beyond what the doctor's session does.
_MORE_IMPORTS = """
import faulthandler, importlib.metadata, pkgutil
import jax.experimental.topologies, jax.export, jax.ffi, jax._src.export.serialization
"""
_SETTINGS = ("JAX_", "XLA_", "CUDA_", "LD_LIBRARY_PATH", "PYTHON")

_templates = {}


class Results(dict):
    def with_status(self, status):
        return [name for name, check in self.items() if check["status"] == status]

    def only_fault(self):
        (name,) = self.with_status("fail") + self.with_status("warn")
        return name

    def said(self, name):
        return "{status}: {detail}\nfix: {fix}".format(**self[name])

    @property
    def fixes(self):
        return [check["fix"] for check in self.values() if check["fix"]]


@functools.cache
def _variables():
    ordinary = {name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)}
    return ordinary | uv.variables(Context())


def environment(stock_jax, *requirements):
    """A new one, whose files are hard links: replace them, never edit."""
    if not (template := _templates.get(requirements)):
        template = Environment(stock_jax.new(*requirements), stock_jax.folder)
        if requirements[0].startswith(("jax=", "jax[")):
            template.warm_up()
        _templates[requirements] = template
    root = Path(tempfile.mkdtemp(dir=stock_jax.folder), "my env")
    subprocess.run(["cp", "-al", template.root, root], check=True)
    return Environment(root / "bin/python", stock_jax.folder)


@dataclass
class Environment:
    """A Python, and the working folder and the variables of its user."""

    python: Path
    scratch: Path
    variables: dict = field(default_factory=dict)

    @functools.cached_property
    def folder(self):
        return Path(tempfile.mkdtemp(prefix="my work", dir=self.scratch))

    @property
    def root(self):
        return self.python.parents[1]

    @property
    def site(self):
        return site_packages(self.python)

    def environ(self, **more):
        given = self.variables | more
        return _variables() | {name: str(value) for name, value in given.items()}

    def execute(self, *command, **variables):
        env = self.environ(**variables)
        result = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def warm_up(self):
        """Writes bytecode, for the copies of this environment to share."""
        session = (PROBES / "session.py").read_text()
        code = f"{session}\ntry: exec({_MORE_IMPORTS!r})\nexcept ImportError: pass"
        self.execute(self.python, "-c", code, "callback", JAX_PLATFORMS="cpu")

    def pip(self, verb, *arguments):
        self.execute(find_uv_bin(), "pip", verb, f"--python={self.python}", *arguments)

    def doctor(self, only="", *arguments, status):
        return self.check("doctor", f"--only={only}", *arguments, status=status)

    def smoke(self, only="", *arguments, status):
        return self.check("smoke", f"--only={only}", *arguments, status=status)

    def check(self, command, *arguments, status):
        """The report of a command, having checked its exit status."""
        with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
            patch.setattr(os, "environ", self.environ())
            patch.chdir(self.folder)
            report = Path(folder, "report.json")
            words = [command, f"--python={self.python}", *map(str, arguments), f"--json={report}"]
            assert main(words) == status
            checks = json.loads(report.read_text())["checks"] if report.exists() else []
        return Results({check["id"]: check for check in checks})

    def mend(self, results):
        """Pastes the fixes into a shell, in order, and then runs JAX there.

        Nothing in the working folder may be lost. The variables stay as the fixes left them.
        """

        def contents():
            return {path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

        assert results.fixes
        before = contents()
        program = f"{COMPUTE}; import json, os; print(json.dumps(dict(os.environ)))"
        lines = [*(f"{{ {fix}\n}} || exit" for fix in results.fixes), "exec \\"]
        script = "\n".join([*lines, shlex.join([str(self.python), "-Bc", program])])
        after = json.loads(self.execute("bash", "-c", script).splitlines()[-1])
        assert before <= contents()
        names = {*self.variables, *(name for name in after if name.startswith(_SETTINGS))}
        self.variables = {name: after[name] for name in names if name in after}

    def plant(self, files):
        """Swaps in new files. None stands for no file."""
        for name, content in files.items():
            path = self.site / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                path.unlink()
            if content is not None:
                path.write_bytes(os.fsencode(content))


def compiled(library, source, *options):
    library.parent.mkdir(exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library, *options]
    subprocess.run(command, input=source, text=True, check=True)
    return library


def site_packages(python):
    return next(python.parents[1].glob("lib/python3.*/site-packages")).resolve()


def wheel(folder, name, files, version="1.0", *, plugin=None, requires=(), tag=f"py3-none-{LINUX}"):
    """`plugin` is the module of its entry point. Nothing is compressed, to save time."""
    info = f"{name}-{version}.dist-info"
    headers = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{headers}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    if plugin:
        files[f"{info}/entry_points.txt"] = f"[jax_plugins]\n{name} = {plugin}\n"
    files = {name: os.fsencode(content) for name, content in files.items()}
    record = "".join(f"{name},{record_hash(data)},{len(data)}\n" for name, data in files.items())
    with zipfile.ZipFile(path := Path(folder, f"{name}-{version}-{tag}.whl"), "w") as archive:
        for member, data in (files | {f"{info}/RECORD": f"{record}{info}/RECORD,,\n"}).items():
            archive.writestr(member, data)
    return path
