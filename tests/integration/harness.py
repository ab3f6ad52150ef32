"""Drives real checkouts, Bazel servers and environments as a user would."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
CUDA = ("--enable_cuda", "--build_gpu_plugin")
UNSHARE = ("unshare", *(("--map-current-user", "--keep-caps") if os.getuid() else ()))
RELEASE = "0.10.2" if sys.version_info < (3, 12) else "0.12.1"


def run(*command, status=0, env=(), **options):
    """Returns stdout and stderr together, having checked the exit status."""
    result = subprocess.run(
        [str(word) for word in command],
        env={**os.environ, **{name: str(value) for name, value in dict(env).items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        **options,
    )
    assert result.returncode == status, result.stdout[-6000:]
    return result.stdout


def one_error(output):
    """The message of a failed run, having checked that it is the only one and is no traceback."""
    assert "Traceback" not in output
    before, *errors = ("\n" + output).split("\nerror: ")
    assert len(errors) == 1, before
    return errors[0]


def cached(pattern):
    """Of wheels, the one for this Python and machine: other tests fetch others."""
    ours = re.compile(rf"-(py3-none|cp3{sys.version_info.minor}-\w+)-\w+_x86_64\.whl").search
    found = Path(os.environ["JAXWRIGHT_CACHE_DIR"]).glob(pattern)
    return next(path for path in found if path.suffix != ".whl" or ours(path.name))


def pinned_bazel():
    return cached("toolchains/bazel-7*/launcher/bazel")


def wheels_in(folder):
    return {path.name.partition("-")[0]: path for path in Path(folder).glob("*.whl")}


def hashes_in(folder):
    """What the manifest says, having checked that it is true and complete."""
    listed = json.loads(Path(folder, "jaxwright-manifest.json").read_text())["wheels"]
    lines = run("sha256sum", *Path(folder).glob("*.whl")).splitlines()
    hashes = {Path(line[66:]).name: line[:64] for line in lines}
    assert hashes == {entry["file"]: entry["sha256"] for entry in listed}
    return hashes


@dataclass
class Checkout:
    root: Path

    @classmethod
    def copy_to(cls, root):
        listing = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=REPOSITORY)
        for name in filter(None, listing.split("\0")):
            if (REPOSITORY / name).is_file():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(REPOSITORY / name, root / name)
        return cls(root)

    def command(self, *arguments):
        return [sys.executable, str(self.root / "build/build.py"), *map(str, arguments)]

    def run(self, *arguments, **options):
        return run(*self.command(*arguments), **{"cwd": self.root.parent, **options})

    def build(self, folder, *arguments, **options):
        return self.run(f"--output_path={folder}", *arguments, **options)

    def bazel(self, *arguments, **options):
        return run(pinned_bazel(), *arguments, cwd=self.root, **options)

    def shut_down(self):
        if (self.root / ".jax_configure.bazelrc").exists():
            self.bazel("shutdown")


@contextlib.contextmanager
def replaced(path, content):
    """Swaps in a new file, so that a hard link to a cache is never written through."""
    kept = path.with_name(f"{path.name}.kept~")
    existed = path.exists()
    if existed:
        path.rename(kept)
    try:
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        yield
    finally:
        path.unlink(missing_ok=True)
        if existed:
            kept.rename(path)


def edited(path, old, new):
    assert old in path.read_text()
    return replaced(path, path.read_text().replace(old, new))


@dataclass
class Environment:
    root: Path

    @classmethod
    def create(cls, root, *requirements):
        run(sys.executable, "-m", "venv", root)
        environment = cls(root)
        if requirements:
            environment.pip("install", "--quiet", *requirements)
        return environment

    @property
    def python(self):
        return self.root / "bin/python"

    @property
    def site_packages(self):
        return next(self.root.glob("lib/python*/site-packages"))

    def pip(self, *arguments):
        return run(self.python, "-I", "-m", "pip", *arguments)

    def script(self, code, **env):
        env = {"XDG_CACHE_HOME": self.root / "cache", **env}
        return run(self.python, "-I", "-c", code, env=env, cwd=self.root)
