"""A tree that passes for a JAX checkout as long as Bazel is not run. Git is real."""

import subprocess

import jax_skeleton
from fake_wheels import VERSION_PY, base_wheel

NAMES = ("jaxlib", "jax-cuda12-pjrt", "jax-cuda12-plugin")
CONFIGS = (
    "clang clang_local cuda_clang_local mkl_open_source_only avx_posix native_arch_posix nonccl "
    "cuda12 cuda13 cuda_libraries_from_stubs build_cuda_with_nvcc build_cuda_with_clang "
    "oneapi debug"
)
TARGETS = (
    "jaxlib_wheel jax_cuda12_pjrt_wheel jax_cuda12_plugin_wheel jax_cuda13_pjrt_wheel "
    "jax_cuda13_plugin_wheel jax_rocm_pjrt_wheel jax_rocm_plugin_wheel jax_oneapi_pjrt_wheel "
    "mosaic_gpu_wheel_cuda12 jaxlib_git_hash"
)


def rc_with(configs):
    return "".join(f"common:{name} --define={name}=1\n" for name in configs.split())


def build_file_with(targets):
    return "".join(f'jax_wheel(\n    name = "{name}",\n)\n' for name in targets.split())


TREE = {
    **jax_skeleton.files("0.10"),
    ".bazelrc": rc_with(CONFIGS) + jax_skeleton.ci_configs("0.10"),
    "build/tools/utils.py": jax_skeleton.build_script("7.7.1"),
    ".bazelversion": "7.7.1\r\n",
    "BUILD.bazel": build_file_with("jax_wheel"),
    "build/rocm/rocm.bazelrc": rc_with("rocm"),
    "jax/version.py": '_version = "0.10.2"\n',
    "jax_plugins/cuda/__init__.py": "# the base's own\n",
    "jaxlib/init.py": "# the base's own\n",
    "jaxlib/_jax.pyi": "",
    "jaxlib/setup.py": "",
    "jaxlib/version.py": "",
    "jaxlib/jit.cc": '#include "jaxlib/helpers.h"\n',
    "jaxlib/helpers.h": "",
    "jaxlib/helpers.cc": '#include "jaxlib/helpers.h"\n#include "jaxlib/deep.h"\n',
    "jaxlib/deep.h": "",
    "jaxlib/cpu/lapack.h": "",
    "jaxlib/cpu/lapack_using_system.cc": '#include "jaxlib/cpu/lapack.h"\n',
    "jaxlib/gpu/vendor.h": "",
    "jaxlib/gpu/solver.cc": '#include "jaxlib/helpers.h"\n#include "jaxlib/cpu/lapack.h"\n',
    "jaxlib/mosaic/gpu/call.cc": '#include "jaxlib/gpu/vendor.h"\n',
    "jaxlib/tools/BUILD.bazel": build_file_with(TARGETS),
}


class Tree:
    """A checkout, and bases that were built from its first commit."""

    def __init__(self, root, plan):
        self.root, self._plan = root, plan
        for name, text in TREE.items():
            self.write(name, text)
        self.git("init", "--initial-branch=main")
        self.commit()
        version = (
            VERSION_PY.format(release="0.10.2") + f"_git_hash = '{self.git('rev-parse', 'HEAD')}'"
        )
        self.bases = [base_wheel(root.parent, files={"jaxlib/version.py": version})]
        self.bases += [base_wheel(root.parent, name) for name in NAMES[1:]]

    def write(self, name, text="# changed\n"):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.root / name).open("a") as file:
            file.write(text)

    def git(self, *arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *arguments]
        return subprocess.check_output(command, cwd=self.root, text=True).strip()

    def commit(self):
        self.git("add", ".")
        self.git("commit", "-m", "test")

    def plan(self, *argv, **environment):
        return self._plan(f"--jax_source={self.root}", *argv, **environment)

    def three(self, *argv, **environment):
        return self.plan("--enable_cuda", *argv, "--base_wheels", *self.bases, **environment)

    def compiled(self, *argv, **environment):
        wheels = self.three(*argv, **environment).sets[0].layered
        return " ".join(w.base.project.kind.name.lower() for w in wheels if not w.base.prebuilt)
