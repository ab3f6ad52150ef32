"""The text formats between the driver, Bazel and the compilers."""

import ast
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxwright.bazel import starlark
from jaxwright.kernels import depfile
from jaxwright.kernels.option_files import OptionFiles

TEXT = st.text(st.characters(codec="utf-8") | st.sampled_from('"\\\n\r%:@/ '))
VALUES = st.recursive(
    TEXT | st.booleans(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=6
)
NAMES = st.text("ab./ #$é\t", min_size=1)


@given(VALUES)
def test_any_value_stays_itself_in_starlark(value):
    # Starlark's literals are a part of Python's.
    assert ast.literal_eval(starlark.literal(value)) == value


@given(TEXT, TEXT)
def test_files_keep_apart_under_names_that_a_label_can_hold(one, other):
    assert not re.search(r'[\x00-\x1f:\\"]|(^|/)BUILD$', starlark.file_name(one))
    assert (starlark.file_name(one) == starlark.file_name(other)) == (one == other)


def test_a_users_build_file_makes_no_package():
    assert starlark.file_name("sub/BUILD.bazel") == "sub/%42UILD.bazel"
    assert starlark.file_name("sub folder/é.cc") == "sub folder/é.cc"


@given(names=st.lists(NAMES, min_size=1), between=st.sampled_from([" ", " \\\n "]))
def test_a_depfile_gives_back_its_names(tmp_path_factory, names, between):
    path = tmp_path_factory.getbasetemp() / "a.d"
    escaped = (re.sub(r"[ \t#]", r"\\\g<0>", name).replace("$", "$$") for name in names)
    path.write_bytes(os.fsencode(f"a.o: {between.join(escaped)}\n"))
    assert depfile.prerequisites(path) == names


def test_what_counts_as_declared(tmp_path):
    (tmp_path / "link.h").symlink_to(tmp_path / "real.h")
    read = ["./a.h", "inc/x/../y.h", "inc/../b.h", "include.h", f"{tmp_path}/real.h", "/usr/c.h"]
    found = depfile.undeclared(read, ["a.h", "inc"], [str(tmp_path / "link.h")])
    assert found == ["inc/../b.h", "include.h", "/usr/c.h"]


@pytest.mark.parametrize(
    ("options", "files", "searched"),
    [
        (["-I{d}"], [], 1),
        (["-Xcompiler=-I{d},-O2"], [], 1),
        (["-Wp,-include,{d}/a.h"], ["a.h"], 0),
        (["-L", "{d}", "-l", "a", "-l:b.o", "-lmissing"], ["liba.a", "b.o"], 0),
        (["-Wl,--version-script={d}/a.h"], ["a.h"], 0),
        (["@{d}/a.h"], ["a.h"], 0),
    ],
)
def test_an_option_is_rewritten_to_name_our_copy(tmp_path, options, files, searched):
    for name in ("a.h", "liba.a", "b.o"):
        (tmp_path / name).touch()
    options = [option.format(d=tmp_path) for option in options]
    found = OptionFiles.read(options)
    assert [path.name for path in found.files.values()] == files
    assert list(found.search.values()) == [tmp_path] * searched
    assert not any(str(tmp_path) in found.replaced.get(option, option) for option in options)


@pytest.mark.parametrize("option", ["-DPATH={d}/a.h", "-Wl,-rpath,{d}", "-I{d}/missing", "-O2"])
def test_a_path_that_is_not_read_stays_as_it_is(tmp_path, option):
    (tmp_path / "a.h").touch()
    assert OptionFiles.read([option.format(d=tmp_path)]) == OptionFiles()


@given(st.lists(st.text("-IWl,=@/.Lxo\0", max_size=12)))
def test_any_options_can_be_read(options):
    assert set(OptionFiles.read(options).replaced) <= set(options)
