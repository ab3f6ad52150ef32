"""PJRT libraries made into wheels: a real one, and small ones that go wrong."""

import pytest

from fake_wheels import contents_of
from harness import hashes_in, one_error, run, wheels_in
from manual import session

API = """
struct { unsigned long size; void* next; unsigned long s; void* n; int major, minor; } api = {64};
extern int minor_version(void);
void* GetPjrtApi(void) { api.minor = MINOR; return &api; }
"""


@pytest.fixture
def plugin(checkout, first_build, tmp_path):
    def make(library, *arguments, **options):
        out = f"--output_path={tmp_path / 'out'}"
        return checkout.run("plugin", library, "--name=toy", out, *arguments, **options)

    return make


@pytest.fixture
def with_dependency(compiled):
    """A plugin that finds a library of its own by a relative RPATH."""
    helper = compiled(
        "my lïbs/libhelper.so", "int minor_version(void) { return 77; }", "-Wl,-soname,libhelper.so"
    )
    options = ("-DMINOR=minor_version()", helper, "-Wl,-rpath,$ORIGIN/../my lïbs")
    return compiled("bin/libtoy.so", API, *options), helper


def test_the_guide_with_a_real_library(checkout, stock_jax, tmp_path):
    python = stock_jax.new("--no-deps", "xla-cpu-pjrt==0.0.1")
    (library,) = python.parents[1].glob("lib/*/site-packages/xla_plugins/*/xla_cpu_pjrt.so")
    (tmp_path / library.name).symlink_to(library)
    (make, made), (install, _), (use, devices), (smoke, checked) = session("docs/plugins.md")
    output = checkout.run(*make[1:], cwd=tmp_path)
    assert all(line in output for line in made[1:])
    (wheel,) = (tmp_path / "dist").glob("toy-*-py3-none-manylinux_2_*_x86_64.whl")

    python = stock_jax.new(install[2], wheel)
    assert run(python, "-I", *use[1:]).splitlines()[-1:] == devices
    output = checkout.run(*smoke[1:], cwd=tmp_path)
    assert all(line in output for line in checked)


def test_its_own_libraries_are_bundled(plugin, with_dependency, tmp_path):
    library, helper = with_dependency
    assert "PJRT API version 0.77." in plugin(library)
    first = hashes_in(tmp_path / "out")
    plugin(library, umask=0o077)
    assert hashes_in(tmp_path / "out") == first

    helper.unlink()
    assert "needs libhelper.so, which is not found" in one_error(plugin(library, status=2))
    run("unzip", "-q", wheels_in(tmp_path / "out")["toy"], "-d", tmp_path / "site")
    assert "PJRT API version 0.77." in plugin(tmp_path / "site/jax_plugins/toy/libtoy.so")


def test_an_excluded_library_is_left_to_the_machine(plugin, with_dependency, tmp_path):
    library, helper = with_dependency
    helper.unlink()
    output = plugin(library, "--exclude=libhelp*")
    assert "has not been loaded to check it" in output
    assert "It needs the machine's own libhelper.so." in output
    assert not [name for name in contents_of(wheels_in(tmp_path / "out")["toy"]) if "help" in name]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("int other;", "has no GetPjrtApi"),
        ("__attribute__((constructor)) void f(void) { *(volatile int*)0 = 1; }", "SIGSEGV"),
        ("void* GetPjrtApi(void) { return 0; }", "returns no API"),
    ],
)
def test_a_bad_library_is_refused_alone_and_in_an_overlay(
    checkout, plugin, compiled, tmp_path, source, expected
):
    library = compiled("overlay/jax_plugins/xla_cuda12/xla_cuda_plugin.so", source)
    assert expected in one_error(plugin(library, status=2))
    flags = ("--wheels=jax-cuda-pjrt", f"--overlay={tmp_path / 'overlay'}")
    assert expected in one_error(checkout.build(tmp_path / "out", *flags, status=2))
    assert not list(tmp_path.glob("out/*.whl"))


def test_a_gpu_plugin_in_an_overlay(small, compiled, tmp_path):
    name = "jax_plugins/xla_cuda12/xla_cuda_plugin.so"
    library = compiled(f"overlay/{name}", API, "-DMINOR=99")
    flags = ("--wheels=jax-cuda-pjrt", f"--overlay={tmp_path / 'overlay'}")
    assert "has PJRT API version 0.99." in small.build(tmp_path / "out", *flags)
    assert contents_of(wheels_in(tmp_path / "out")["jax_cuda12_pjrt"])[name] == library.read_bytes()
