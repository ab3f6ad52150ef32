"""Which files of a kernel folder are compiled for what, shipped, or warned of."""

import pytest

from jaxwright.errors import UsageError
from jaxwright.kernels.folder import KernelFolder
from tiny_projects import handler, write

CUDA = "#include <cuda_runtime.h>\n"


@pytest.fixture
def read(tmp_path):
    return lambda files: KernelFolder.read(write(tmp_path / "k", {"a.cc": handler("A"), **files}))


@pytest.mark.parametrize(
    ("files", "platform"),
    [
        ({"b.cc": CUDA}, "cuda"),
        ({"b.cc": '#include "h.h"', "h.h": f"// x\n#ifndef H\n#define H\n{CUDA}#endif"}, "cuda"),
        ({"b.cc": "Bind().Ctx<ffi::PlatformStream<Stream>>()"}, "cuda"),
        ({"b.cc": "", "kernels.toml": "cuda_sources = ['b.*']"}, "cuda"),
        ({"b.cc": '#include "h.h"', "h.h": f"#ifdef __CUDACC__\n{CUDA}#endif"}, "cpu"),
        ({"b.cc": '#if GPU\n#include "h.h"\n#endif', "h.h": CUDA}, "cpu"),
        ({"b.cc": f"/*\n{CUDA}*/"}, "cpu"),
    ],
)
def test_host_code_is_cudas_only_if_it_has_to_be(read, files, platform):
    assert {s.name: s.platform for s in read(files).sources} == {"a.cc": "cpu", "b.cc": platform}


def test_a_c_file_is_compiled_unless_it_is_included(read):
    folder = read({"b.c": '#include "table.c"', "table.c": ""})
    assert [source.name for source in folder.sources_for(["cpu"])] == ["a.cc", "b.c"]
    assert not folder.sources_for(["cuda"])


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"b.cc": "PYBIND11_MODULE(b, m) {}"}, "run `kernels` with no --name"),
        ({"b.cc": "XLA_FFI_DEFINE_HANDLER(Quiet, F, Bind());"}, "defines Quiet with"),
        ({"b.hip": ""}, "and not b.hip in"),
        ({"kernels.toml": "exclude = ['tset']"}, "nothing matches tset"),
        ({"kernels.toml": "exclude = ['b*']", "b.hip": "", "b.cc": "NB_MODULE(b, m) {}"}, None),
        ({"b.cc": "// PYBIND11_MODULE(b, m)\n/*\nXLA_FFI_DEFINE_HANDLER(Off, F);*/"}, None),
    ],
)
def test_what_is_left_unused_is_said(read, files, said):
    assert [said in warning for warning in read(files).warnings] == [True] * bool(said)


def test_a_folder_that_is_a_python_module_is_pointed_to_the_project_form(read):
    with pytest.raises(UsageError, match="needs a build of its own"):
        read({"a.cc": "NB_MODULE(a, m) {}"})


def test_the_package_ships_no_sources_or_strays(read):
    names = "__init__.py data/table.npy k.cc k.h k.o build.log .env CMakeLists.txt jit/k.cuh"
    files = {f"ops/{name}": "" for name in names.split()}
    folder = read({**files, "kernels.toml": "package = 'ops'\npackage_data = ['jit']"})
    shipped = sorted(file.installed_path for file in folder.package)
    assert shipped == ["ops/__init__.py", "ops/data/table.npy", "ops/jit/k.cuh"]


def test_a_library_that_is_not_there_is_refused(read):
    with pytest.raises(UsageError, match=r"the library libx\.a does not exist"):
        read({"kernels.toml": "libraries = ['libx.a']"})
