import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxwright.cli import main
from jaxwright.errors import UsageError
from jaxwright.kernels.folder import KernelFolder
from jaxwright.kernels.settings import Settings
from jaxwright.plugins.description import PluginDescription
from jaxwright.wheel import deflate, metadata

MACRO = "XLA_FFI_DEFINE_HANDLER_SYMBOL(A, ...)\n"
TOML = '# café\ndefines = ["N=1"]\n[targets.op]\ncpu = "A"\n'


@pytest.fixture
def folder(tmp_path):
    def make(files):
        for name, text in files.items():
            (tmp_path / "k" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "k" / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "k"

    return make


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_settings_read_as_people_save_them(folder, encoding, newline):
    path = folder({"kernels.toml": TOML.replace("\n", newline).encode(encoding)})
    assert Settings.read(path) == Settings(defines=("N=1",), targets={"op": {"cpu": "A"}})


def test_settings_in_another_encoding_are_refused(folder):
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        Settings.read(folder({"kernels.toml": TOML.encode("utf-16")}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("define = []", "unknown key 'define'. Did you mean defines?"),
        ("nvidia_libraries = ['cublass']", "Did you mean cublas?"),
        ("[targets.a]\ngpu = 'A'", "unknown key in the target a: 'gpu'"),
        ("[targets.a]\ncpu = 'A'\ninclude = []", "must come before"),
        ("[targets.a]\ncuda = 'A'", "has no .cu file"),
        ("include = ['nowhere']", "nowhere does not exist"),
        ("cxx_options = ['-I/x']", "List the folder under `include`"),
        ("cxx_options = ['-flto=auto']", "-flto=auto is not supported"),
        ("nvcc_options = ['-rdc=true']", "-rdc=true is not supported"),
        ("defines = [1]", "must be a list"),
        ("package = 'nowhere'", "has no __init__.py"),
        ("package = 'not-a-name'", "not a valid package name"),
        ("package = 'json'", "Python has a module of that name"),
        ("schema = 2", "Upgrade jaxwright"),
        ("a = ", "kernels.toml: "),
    ],
)
def test_mistakes_in_settings_are_named(folder, text, expected):
    packages = {"not-a-name/__init__.py": "", "json/__init__.py": ""}
    with pytest.raises(UsageError) as error:
        KernelFolder.read(folder({"a.cc": MACRO, "kernels.toml": text, **packages}))
    assert expected in str(error.value)


_KEYS = st.sampled_from(["include", "exclude", "defines", "package", "targets", "targets.a.cpu"])
_VALUES = st.recursive(st.text(max_size=9) | st.integers(), lambda v: st.lists(v, max_size=2))


def test_any_settings_are_read_or_refused(folder):
    @given(st.dictionaries(_KEYS, _VALUES, max_size=3))
    def check(table):
        text = "".join(f"{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in table.items())
        path = folder({"a.cc": MACRO, "kernels.toml": text})
        try:
            read = KernelFolder.read(path)
        except UsageError as error:
            read = error
        assert str(path) in str(read)

    check()


def test_a_source_reaches_only_its_own_headers(folder):
    files = {
        "a.cc": f'#include "x.h"\n#define H <inc/z.h>\n#include H\n{MACRO}',
        "b.cc": "#include <vector>",
        "x.h": '#  include /* c */ "inc/y.h"',
        "inc/y.h": '#include "../x.h"',
        "inc/z.h": "",
        "tests/t.cc": "",
        "env/pyvenv.cfg": "",
        "env/other.cc": "",
        "kernels.toml": "exclude = ['tests/']",
    }
    reached = {s.name: sorted(s.files) for s in KernelFolder.read(folder(files)).sources}
    assert reached == {"a.cc": ["a.cc", "inc/y.h", "inc/z.h", "x.h"], "b.cc": ["b.cc"]}


def test_each_part_of_a_folder_has_one_wheel(folder, plan):
    files = {"a.cc": MACRO, "a.cu": MACRO, "p/__init__.py": "", "kernels.toml": "package = 'p'"}
    flag = f"--kernels={folder(files)}"
    shipped = [
        [f.installed_path for f in w.packages] for w in plan("--enable_cuda", flag).sets[0].layered
    ]
    assert shipped == [["p/__init__.py"], [], []]
    assert "its .cu files go into the CUDA kernels wheel" in plan(flag).notes[0]
    with pytest.raises(UsageError, match="has no effect"):
        plan("--wheels=jax-cuda-pjrt", flag)


@pytest.mark.parametrize(
    ("files", "arguments", "expected"),
    [
        ({"a.h": ""}, [], "has no .cc or .cu file"),
        ({"a.cc": "int x;"}, [], "has no handler"),
        ({"a.cc": MACRO}, ["--name=my kernels"], "not a valid package name"),
        ({"a.cc": MACRO}, ["--name=jax"], "JAX needs it"),
        ({"a.cc": MACRO}, ["--version=one"], "is not a version"),
        ({"a.cc": MACRO}, ["--min_jaxlib=0.5.0"], "too old"),
        ({"a.cc": MACRO}, ["--min_jaxlib=0.7.77"], "jaxwright lock 0.7.77"),
        ({"a.cc": MACRO}, ["--enable_cuda"], "has no .cu file"),
        (
            {"a.cu": MACRO},
            ["--cuda_major_version=13", "--cuda_compute_capabilities=sm_60"],
            "cannot compile for sm_60",
        ),
    ],
)
def test_a_wrong_request_starts_nothing(folder, capsys, tmp_path, files, arguments, expected):
    assert main(["kernels", str(folder(files)), "--name=mine", *arguments]) == 2
    assert expected in capsys.readouterr().err
    assert not (tmp_path / "dist").exists()


def test_client_options_get_their_types(tmp_path):
    given = ["a=1", "b=0.5", "c=True", "d=[1,2]", 'e="1"', "f=x=y", "g=", "h=null", "i=NaN"]
    options = PluginDescription.of("toy", tmp_path, 0, given).options
    assert (
        json.dumps(list(options.values()))
        == '[1, 0.5, true, [1, 2], "1", "x=y", "", "null", "NaN"]'
    )
    for wrong in (["a"], ["a=1", "a=2"], ["a=[0.5]"], [f"a={2**63}"]):
        with pytest.raises(UsageError, match="--option"):
            PluginDescription.of("toy", tmp_path, 0, wrong)
    with pytest.raises(UsageError, match="JAX already has"):
        PluginDescription.of("CUDA", tmp_path, 0, [])


@given(st.lists(st.builds(bytes.__mul__, st.binary(min_size=1), st.integers(1, 9000)), max_size=6))
def test_blocks_deflate_into_one_stream(blocks):
    assert zlib.decompress(b"".join(deflate.in_parallel(blocks)), -15) == b"".join(blocks)


@given(st.lists(st.sampled_from(["a>=1", "numpy>=2", 'b; extra == "with-cuda"']), max_size=3))
def test_added_requirements_come_off_again(added):
    text = "Name: x\nProvides-Extra: with-cuda\nRequires-Dist: numpy>=2\n\nRequires-Dist: a>=1\n"
    longer = metadata.with_requirements(text, added)
    assert metadata.read(longer)["requires_dist"] == ["numpy>=2", *added]
    assert metadata.without_requirements(longer, added) == text
