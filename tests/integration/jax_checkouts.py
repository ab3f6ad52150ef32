"""Makes Git checkouts of mini_jax/, a small tree with JAX's labels, configs and output layout."""

import base64
import hashlib
import io
import json
import os
import shutil
import sys
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import jax_skeleton
from harness import RELEASE, REPOSITORY, cached, run
from jaxwright.bazel import placeholders
from jaxwright.bazel.rcfile import quote

RELEASE_COMMIT = json.loads((REPOSITORY / f"src/jaxwright/locks/jax-{RELEASE}.json").read_text())[
    "commit"
]


IGNORED = "bazel-* .bazelrc.user .jax_configure.bazelrc MODULE.bazel.lock __pycache__ *.egg-info"
NEXT = f"{RELEASE.rpartition('.')[0]}.9"  # Its main branch has a number that is not released.


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def xla_files(marker):
    return {
        "MODULE.bazel": 'module(name = "xla")',
        "WORKSPACE": "",
        "BUILD": 'exports_files(["xla/marker.h"])',
        "xla/marker.h": f'#define XLA_MARKER "{marker}"\n',
    }


def xla_archive():
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, text in xla_files("pinned").items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return archive.getvalue()


def workspace_files(xla_url):
    sha256 = hashlib.sha256(xla_archive()).hexdigest()
    return {
        **jax_skeleton.files("0.10"),
        ".bazelversion": "7.7.1\n",
        "machine.bazelrc": jax_skeleton.ci_configs("0.10") + "common --noenable_bzlmod\n",
        "WORKSPACE": (
            'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")\n'
            'load("//jaxlib/tools:settings.bzl", "settings")\n'
            f'http_archive(name = "xla", url = "{xla_url}", sha256 = "{sha256}")\n'
            'settings(name = "settings")\n'
        ),
    }


def bzlmod_files(xla_url):
    integrity = "sha256-" + base64.b64encode(hashlib.sha256(xla_archive()).digest()).decode()
    module = (
        'module(name = "jax")\n'
        'bazel_dep(name = "xla")\n'
        f'archive_override(module_name = "xla", url = "{xla_url}", integrity = "{integrity}")\n'
        'settings = use_repo_rule("//jaxlib/tools:settings.bzl", "settings")\n'
        'settings(name = "settings")\n'
    )
    # What Bazel 9 itself depends on. With no registry to reach, each gets a placeholder.
    files = {f"modules/{name}": text for name, text in placeholders.FOR_BZLMOD.items()}
    for name in placeholders.MODULES:
        module += f'local_path_override(module_name = "{name}", path = "modules/{name}")\n'
    return files | {
        **jax_skeleton.files("0.12"),
        f"build/requirements_lock_3_{sys.version_info.minor}.txt": "",  # The tests' own.
        ".bazelversion": "9.0.0\n",
        "MODULE.bazel": module,
        "machine.bazelrc": jax_skeleton.ci_configs("0.12")
        + (
            "common --registry=file:///dev/null/registry --incompatible_autoload_externally=\n"
            "common --host_platform=//modules:host --platforms=//modules:host\n"
        ),
        "modules/BUILD": 'platform(name = "host")',
    }


@dataclass
class JaxCheckout:
    root: Path

    @classmethod
    def create(cls, root, files, wheels):
        """`wheels` stand in for what its targets would compile."""
        shutil.copytree(Path(__file__).with_name("mini_jax"), root)
        cxx = cached("toolchains/gcc-*/bin/*-gnu-g++")
        defines = wheels | {
            "cxx": cxx,
            "nvcc": cached("toolchains/cuda12-*/bin/nvcc"),
            "cudart": cached("toolchains/cuda12-*/targets/*/lib/libcudart_static.a"),
            "specs": root / "specs",
            "python": sys.executable,
            "library": REPOSITORY / "src",
        }
        lines = [f"common {quote(f'--define={name}={path}')}\n" for name, path in defines.items()]
        # Not the home folder's, where Bazel would keep it by itself.
        output_root = f"--output_user_root={os.environ['JAXWRIGHT_CACHE_DIR']}/bazel"
        lines.append(f"startup {quote(output_root)}\n")
        with zipfile.ZipFile(wheels["jaxlib"]) as wheel:
            lapack, init = (wheel.read(f"jaxlib/{n}.py").decode() for n in ("lapack", "__init__"))
        write(root, files)
        write(
            root,
            {
                ".gitignore": "\n".join(IGNORED.split()),
                "jax/version.py": f'_version = "{RELEASE}"\n',
                "jaxlib/init.py": init,
                "jaxlib/lapack.py": lapack,
                "machine.bazelrc": files["machine.bazelrc"] + "".join(lines),
                "specs": run(cxx, "-dumpspecs"),
            },
        )
        checkout = cls(root)
        checkout.git("init", "--initial-branch=main")
        checkout.commit()
        # A release is cut on a branch, which is merged back with the next number.
        checkout.git("switch", "--create", f"release/{RELEASE}")
        checkout.git("commit", "--allow-empty", "-m", "Prepare the release")
        # Git now takes this commit for the one that the official wheels record.
        checkout.git("update-ref", f"refs/replace/{RELEASE_COMMIT}", "HEAD")
        checkout.git("tag", f"jax-v{RELEASE}")
        checkout.git("switch", "main")
        checkout.git("merge", "--no-ff", "--no-commit", f"release/{RELEASE}")
        checkout.edit("jax/version.py", RELEASE, NEXT)
        checkout.commit()
        return checkout

    def git(self, *arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        return run("git", *identity, *arguments, cwd=self.root)

    def commit(self):
        self.git("add", ".")
        self.git("commit", "-m", "test")

    def clone(self, root):
        self.git("clone", ".", root)
        JaxCheckout(root).git("update-ref", f"refs/replace/{RELEASE_COMMIT}", f"jax-v{RELEASE}")
        return root

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new, 1))

    def reset(self):
        self.git("switch", "--force", "--force-create", "work", f"jax-v{RELEASE}")
        self.git("clean", "-fd")
        (self.root / ".bazelrc.user").unlink(missing_ok=True)

    def shut_down(self):
        shut_down(self.root)


def shut_down(root):
    if (root / ".jax_configure.bazelrc").exists():
        version = (root / ".bazelversion").read_text().strip()
        run(cached(f"toolchains/bazel-{version}-*/launcher/bazel"), "shutdown", cwd=root)
