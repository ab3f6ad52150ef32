"""Drives real checkouts, Bazel servers and environments as a user would."""

import contextlib
import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from jaxwright.host.files import sha256_of

REPOSITORY = Path(__file__).resolve().parents[2]
CUDA = ("--enable_cuda", "--build_gpu_plugin")
ONE_GPU = "--cuda_compute_capabilities=sm_90"
PROJECTS = ("jaxlib", "jax_cuda12_pjrt", "jax_cuda12_plugin")
UNSHARE = ("unshare", *(("--map-current-user", "--keep-caps") if os.getuid() else ()))
RELEASE = "0.10.2" if sys.version_info < (3, 12) else "0.12.1"


def run(*command, status=0, env=(), timeout=900, **options):
    """Returns stdout and stderr together, having checked the exit status."""
    result = subprocess.run(
        [str(word) for word in command],
        env={**os.environ, **{name: str(value) for name, value in dict(env).items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
        **options,
    )
    assert result.returncode == status, result.stdout[-6000:]
    return result.stdout


def stop_after(command, text, number, *, whole_group, env=()):
    """Sends a signal once `text` has been printed. Returns the status and the rest."""
    with subprocess.Popen(
        command,
        env={**os.environ, **{name: str(value) for name, value in dict(env).items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
    ) as child:
        assert any(text in line for line in child.stdout), f"{text!r} was never printed"
        (os.killpg if whole_group else os.kill)(child.pid, number)
        rest = child.stdout.read()
    return child.returncode, rest


def one_error(output):
    """The message of a failed run, having checked that it is the only one and is no traceback."""
    assert "Traceback" not in output
    before, *errors = ("\n" + output).split("\nerror: ")
    assert len(errors) == 1, before
    return errors[0]


def cached(pattern):
    """Of wheels, the one for this Python and machine: other tests fetch others."""
    fits = re.compile(rf"-(py3-none|cp3{sys.version_info.minor}-\w+)-\w+_x86_64\.whl").search
    found = Path(os.environ["JAXWRIGHT_CACHE_DIR"]).glob(pattern)
    return next(path for path in found if path.suffix != ".whl" or fits(path.name))


def official(name):
    return cached(f"bases/*/{name}-{RELEASE}-[cp]*.whl")


def pinned_bazel():
    return cached("toolchains/bazel-7*/launcher/bazel")


def compile_library(path, source, *options):
    """Makes a shared library of C source."""
    path.parent.mkdir(parents=True, exist_ok=True)
    compiler = cached("toolchains/gcc-*/bin/*-gnu-gcc")
    with tempfile.NamedTemporaryFile("w") as specs:  # conda's own would add an RPATH.
        print(run(compiler, "-dumpspecs"), end="", file=specs, flush=True)
        flags = (f"-specs={specs.name}", "-shared", "-fPIC", "-o", path)
        run(compiler, *flags, "-xc", "-", "-xnone", *options, input=source)
    return path


def indexes_at(url):
    """The variables that send pip and conda there, and nowhere else."""
    return {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": url,
        "PIP_EXTRA_INDEX_URL": "",
        "PIP_FIND_LINKS": "",
        "PIP_RETRIES": 1,
        "CONDA_CHANNEL_ALIAS": url,
    }


def wheels_in(folder):
    return {path.name.partition("-")[0]: path for path in Path(folder).glob("*.whl")}


def hashes_in(folder):
    """What the manifest says, having checked that it is true and complete."""
    listed = json.loads(Path(folder, "jaxwright-manifest.json").read_text())["wheels"]
    hashes = {path.name: sha256_of(path) for path in Path(folder).glob("*.whl")}
    assert hashes == {entry["file"]: entry["sha256"] for entry in listed}
    return hashes


@dataclasses.dataclass
class Checkout:
    root: Path
    flags: tuple = ()  # Added to every command.

    @classmethod
    def copy_to(cls, root):
        listing = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=REPOSITORY)
        for name in filter(None, listing.split("\0")):
            if (REPOSITORY / name).is_file():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(REPOSITORY / name, root / name)
        return cls(root)

    def command(self, *arguments):
        return [
            sys.executable,
            str(self.root / "build/build.py"),
            *map(str, (*arguments, *self.flags)),
        ]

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


@dataclasses.dataclass
class Environment:
    root: Path

    @classmethod
    def create(cls, stock_jax, *requirements):
        """For this Python. Its files are hard links: replace them, never edit."""
        maker = dataclasses.replace(stock_jax, interpreter=sys.executable)
        return cls(maker.new("pip", *requirements).parents[1])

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
