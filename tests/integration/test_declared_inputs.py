"""Whatever a compile or link reads is an input: an edit to it is seen, or the build is refused."""

import json
import re
import sys

import pytest

from harness import REPOSITORY, cached, one_error, run, wheels_in
from plain_kernels import plain_folder, value_in, write


@pytest.fixture
def kernels(checkout, first_build, tmp_path):
    def make(folder, *options, **keywords):
        flags = [f"--bazel_options={option}" for option in options]
        flags += ["--name=mine", f"--output_path={tmp_path / 'out'}"]
        return checkout.run("kernels", folder, *flags, **keywords)

    return make


def archive(folder, value, *flags):
    write(folder, {"lib.c": f"int Outside(void) {{ return {value}; }}"})
    run(cached("toolchains/gcc-*/bin/*-gnu-gcc"), "-fPIC", "-c", "lib.c", cwd=folder)
    (folder / "libout.a").unlink(missing_ok=True)
    run(cached("toolchains/gcc-*/bin/*-gnu-ar"), "rcs", *flags, "libout.a", "lib.o", cwd=folder)


@pytest.mark.parametrize(
    ("before", "settings", "options"),
    [
        ("#include <value.h>", "", ["--copt=-I{outside}"]),
        ("#include <value.h>", "", ["--cxxopt=-isystem", "--cxxopt={outside}"]),
        ("", "", ["--copt=-include", "--copt={outside}/value.h"]),
        ("#include HEADER", """defines = ['HEADER="{outside}/value.h"']""", []),
        ('#include "{outside}/value.h"', "", []),
        (
            "#define TEXT(x) #x\n#define NAME(x) TEXT(x.h)\n#include NAME(value)",
            "include = ['{outside}']\nheaders = ['{outside}/*.h']",
            [],
        ),
    ],
)
def test_an_edit_to_a_header_outside_is_seen(kernels, tmp_path, before, settings, options):
    outside = tmp_path / "out side"
    before, settings, *options = (t.format(outside=outside) for t in (before, settings, *options))
    folder = plain_folder(tmp_path / "folder", before, settings)
    for value in (1, 2):
        write(outside, {"value.h": '#include "next.h"', "next.h": f"#define VALUE {value}"})
        kernels(folder, *options)
        assert value_in(tmp_path / "out") == value


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        (["--linkopt={outside}/libout.a"], []),
        (["--linkopt=-L{outside}", "--linkopt=-lout"], []),
        (["--linkopt=-Wl,--whole-archive,{outside}/libout.a,--no-whole-archive"], ["--thin"]),
    ],
)
def test_an_edit_to_an_archive_is_seen(kernels, tmp_path, options, flags):
    outside = tmp_path / "outside"
    folder = plain_folder(tmp_path / "folder", 'extern "C" int Outside();', value="Outside()")
    for value in (1, 2):
        archive(outside, value, *flags)
        kernels(folder, *(option.format(outside=outside) for option in options))
        assert value_in(tmp_path / "out") == value


@pytest.mark.parametrize(
    ("before", "options", "expected"),
    [
        (
            "#define TEXT(x) #x\n#define NAME(x) TEXT(x.h)\n#include NAME({outside}/value)",
            [],
            "reads {outside}/value.h, which is not declared",
        ),
        (
            '#define VALUE 1\nasm(".data\\n.incbin \\"{outside}/value.h\\"\\n.text");',
            [],
            "reads {outside}/value.h, which is not declared",
        ),
        (
            "#define TEXT(x) #x\n#define NAME(x) TEXT(x.h)\n#include NAME(beside)",
            [],
            "List it under `headers`",
        ),
        (
            "#define VALUE 1",
            ["--linkopt={outside}/script.ld"],
            "The link reads {outside}/libout.a, which is not declared",
        ),
    ],
)
def test_an_undeclared_file_is_named(kernels, tmp_path, before, options, expected):
    outside = tmp_path / "outside"
    archive(outside, 1)
    write(outside, {"value.h": "#define VALUE 1", "script.ld": f"INPUT({outside}/libout.a)"})
    before, expected, *options = (t.format(outside=outside) for t in (before, expected, *options))
    folder = write(plain_folder(tmp_path / "folder", before), {"beside.h": "#define VALUE 1"})
    assert expected in one_error(kernels(folder, *options, status=1))
    assert not list(tmp_path.glob("out/*.whl"))


def test_the_home_rc_file_is_accounted_for(kernels, tmp_path):
    home = write(tmp_path / "home", {".bazelrc": f"build --copt=-I{tmp_path}/home\n"})
    folder = plain_folder(tmp_path / "folder", "#include <value.h>")
    for value in (1, 2):
        write(home, {"value.h": f"#define VALUE {value}"})
        kernels(folder, env={"HOME": home})
        assert value_in(tmp_path / "out") == value


def test_no_command_changes_what_was_configured(small, kernels, tmp_path):
    folder = plain_folder(tmp_path / "folder", '#include "sub/value.h"')
    write(folder, {"sub/value.h": "#define VALUE 1"})
    try:
        small.build(tmp_path / "unused", "--configure_only", f"--kernels={folder}")
        kernels(plain_folder(tmp_path / "other", value="2"))
        small.build(tmp_path / "plain")
        small.bazel("build", "//jaxlib/tools:jaxlib_wheel")
        built = wheels_in(small.root / "bazel-bin/jaxlib/tools/jaxlib_wheel")["jaxlib"].read_bytes()
        inputs = small.bazel("query", 'kind("source file", deps(//jaxlib/tools:jaxlib_wheel))')
        query = ("aquery", "--output=jsonproto", "deps(//jaxlib/tools:jaxlib_wheel)")
        actions = json.JSONDecoder().raw_decode(re.split(r"(?m)^(?=\{)", small.bazel(*query))[1])[0]
    finally:
        (small.root / ".jax_configure.bazelrc").unlink()
        small.build(tmp_path / "expected", f"--kernels={folder}")

    assert built == wheels_in(tmp_path / "expected")["jaxlib"].read_bytes()
    assert {"//kernels/folder:a.cc", "//kernels/folder:sub/value.h"} <= set(
        re.findall(r"//kernels/\S+", inputs)
    )
    assert "kernels/other" not in inputs
    keys = json.dumps(
        [(a.get("arguments"), a.get("environmentVariables")) for a in actions["actions"]]
    )
    assert "bin/g++" in keys
    for path in (tmp_path.parent, small.root, cached("toolchains"), sys.base_prefix, REPOSITORY):
        assert str(path) not in keys
