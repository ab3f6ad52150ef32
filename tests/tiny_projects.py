"""Kernel projects and folders that are as small as they can be."""

import subprocess

HANDLER = """\
#include "xla/ffi/api/ffi.h"
{before}
static xla::ffi::Error Fill(xla::ffi::ResultBuffer<xla::ffi::S32> out) {{
  *out->typed_data() = {value};
  return xla::ffi::Error::Success();
}}
XLA_FFI_DEFINE_HANDLER_SYMBOL({name}, Fill,
                              xla::ffi::Ffi::Bind().Ret<xla::ffi::Buffer<xla::ffi::S32>>());
"""

CALL = """
import jax, sys
print([int(jax.ffi.ffi_call(n, jax.ShapeDtypeStruct((), "int32"))()) for n in sys.argv[1:]])
"""

REGISTER = """\
import ctypes, pathlib, jax
library = ctypes.CDLL(str(next(pathlib.Path(__file__).parent.glob("*.so"))))
jax.ffi.register_ffi_target("Answer", jax.ffi.pycapsule(library.Answer))
def answer():
    return int(jax.ffi.ffi_call("Answer", jax.ShapeDtypeStruct((), "int32"))())
"""

SETUP_PY = """\
import jaxlib, os, setuptools
open("tiny/built_in.txt", "w").write(os.getcwd())
include = [os.path.join(jaxlib.__path__[0], "include")]
module = setuptools.Extension(
    "tiny.native", ["answer.cc"], include, libraries={libraries!r}, extra_compile_args=["-O0"]
)
setuptools.setup(packages=["tiny"], package_data={{"tiny": ["*.txt"]}}, ext_modules=[module])
"""


def handler(name, value=1, before=""):
    return HANDLER.format(name=name, value=value, before=before)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def git(folder, *words):
    command = ["git", "-c", "user.name=x", "-c", "user.email=x@example.invalid", *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder, tag=None):
    """Commit all that is in the folder, which becomes a repository if it is none."""
    for words in (["init"], ["add", "."], ["commit", "-m", "More"], *[["tag", tag]] * bool(tag)):
        git(folder, *words)
    return folder


def pyproject(backend="setuptools.build_meta", requires=("setuptools", "jax"), more=""):
    return (
        f"[build-system]\nrequires = {list(requires)}\nbuild-backend = '{backend}'\n"
        f"[project]\nname = 'tiny'\nversion = '1.0'\n{more}\n"
    )


def with_setuptools(value=42, before="", libraries=(), more="dependencies = ['jax>=0.5']"):
    return {
        "pyproject.toml": pyproject(more=more),
        "setup.py": SETUP_PY.format(libraries=list(libraries)),
        "answer.cc": handler("Answer", value, before),
        "tiny/__init__.py": REGISTER,
    }
