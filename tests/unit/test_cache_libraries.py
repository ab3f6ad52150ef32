"""Which libraries are in the key, with small real ones in a made-up installation."""

import itertools
import json
import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cache_package import lay_out, shipped_module

pytestmark = pytest.mark.processes

needed_by = shipped_module("_elf").needed_by

PLUGIN = """
static void destroy(void) {}
static struct { unsigned long size; void (*destroy)(void); } api = {sizeof api, destroy};
void *GetPjrtApi(void) { return &api; }
"""
CORE = ("jaxlib/_jax.so",)
PRELUDE = """
import ctypes, json, sys
from jax_cache import _libraries, native_identity
loaded = {name: ctypes.CDLL(f"{sys.argv[1]}/{name}") for name in sys.argv[2:]}
def api(name):
    (get := loaded[name].GetPjrtApi).restype = ctypes.c_void_p
    (wrap := ctypes.pythonapi.PyCapsule_New).restype = ctypes.py_object
    return wrap(ctypes.c_void_p(get()), None, None)
"""


def build(path, *options, source=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    source += f'const char *whose = "{path}";'
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", path, *options]
    subprocess.run(command, input=source, text=True, check=True)
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = lay_out(tmp_path_factory.mktemp("site"))
    common = build(site / "jaxlib/libcommon.so", "-Wl,-soname,libcommon.so")
    build(site / "jaxlib/_jax.so", "-Wl,--no-as-needed,-rpath,$ORIGIN", common)
    for folder in ("jaxlib/kernels", "jax_cuda13_plugin/kernels", "jax_plugins/mine/cpu"):
        build(site / folder / "libkernels.so")
    build(site / "jax_plugins/named/cpu/libkernels.so", "-Wl,-soname,libkernels.so")
    for name in ("mine", "named"):
        (site / f"jax_plugins/{name}/cpu/targets.json").touch()
    for name in ("one", "two"):
        build(site / f"jax_plugins/{name}/pjrt.so", source=PLUGIN)
        (site / f"jax_plugins/{name}/__init__.py").touch()
    (site / "jaxlib/__init__.py").touch()
    return site


@pytest.fixture
def ask(site, tmp_path):
    """Evaluates an expression in a new process that has loaded these libraries."""

    def run(expression, libraries=CORE, **env):
        env = {"PYTHONPATH": f"{site}:{tmp_path / 'more'}", "HOME": str(tmp_path), **env}
        code = f"{PRELUDE}print(json.dumps({expression}))"
        command = [sys.executable, "-SP", "-c", code, site, *libraries]
        return json.loads(subprocess.check_output(command, env=env))

    return run


def test_a_library_counts_as_itself_whatever_else_is_loaded_and_in_any_order(ask, site):
    found = [str(path.relative_to(site)) for path in site.rglob("libkernels.so")]
    namesakes = [name for name in found if not name.startswith("jaxlib/")]
    orders = [
        found,
        found[::-1],
        *itertools.combinations(namesakes, 1),
        ["jax_plugins/one/pjrt.so"],
    ]
    both = "[native_identity(), native_identity('gpu')]"
    expected = ask(both)
    assert len(found) == 4
    assert [ask(both, [*CORE, *order]) for order in orders] == [expected] * len(orders)


@pytest.mark.parametrize("name", ["libcommon.so", "rebuilt.so"])
def test_a_library_that_stands_in_for_a_linked_one_counts_in_its_place(ask, tmp_path, name):
    stand_in = build(tmp_path / name, "-Wl,-soname,libcommon.so")
    own = ask("_libraries.jaxlib_digests()")
    other = ask("_libraries.jaxlib_digests()", LD_PRELOAD=str(stand_in))
    assert [label for label in own if own[label] != other[label]] == ["jaxlib/libcommon.so"]


@pytest.mark.parametrize("api", ["api('jax_plugins/one/pjrt.so')", "None"])
def test_a_backend_depends_on_its_own_plugin_and_on_no_other(ask, api):
    one, two = "jax_plugins/one/pjrt.so", "jax_plugins/two/pjrt.so"
    alone = ask(f"_libraries.plugin_digests({api}, [])", [one])
    assert sorted(alone) == ["jax_cuda13_plugin/kernels/libkernels.so", "one/pjrt.so"]
    assert ask(f"_libraries.plugin_digests({api}, [api({two!r})])", [two, one]) == alone


def test_what_a_plugin_links_from_outside_its_package_counts(ask, site, tmp_path):
    def linking(name, *others, **source):
        options = (f"-Wl,--no-as-needed,-soname,{name},-rpath,{tmp_path}", *others)
        return build(tmp_path / name, *options, **source)

    compiler = linking("libcompiler.so", linking("libllvm.so"))
    plugin = linking("vendor.so", compiler, linking("libnccl.so.2"), source=PLUGIN)
    question = "_libraries.plugin_digests(None, [])", [os.path.relpath(plugin, site)]
    before = ask(*question)
    for name in ("libllvm.so", "libnccl.so.2"):
        linking(name, source="int rebuilt;")
    after = ask(*question)
    assert {"libcompiler.so", "vendor.so"} < before.keys() == after.keys()
    assert [name for name in before if before[name] != after[name]] == ["libllvm.so"]


def test_any_plugins_kernels_package_is_in_the_key_but_not_in_that_of_the_cpu(ask, tmp_path):
    both = "[native_identity(), native_identity('gpu')]"
    answers = [ask(both)]
    for name in ("jax_rocm10_plugin", "jax_oneapi_plugin", "jax_unheard_of_plugin"):
        (tmp_path / "more" / name).mkdir(parents=True)
        (tmp_path / "more" / name / "_solver.so").write_text(name)
        answers.append(ask(both))
    assert [len(set(column)) for column in zip(*answers, strict=True)] == [1, 4]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 700), st.binary(min_size=1, max_size=8), st.booleans())
def test_a_damaged_library_needs_what_it_did_or_something_else(site, tmp_path, at, junk, is_cut):
    whole = (site / "jaxlib/_jax.so").read_bytes()
    assert needed_by(site / "jaxlib/_jax.so")[0] == "libcommon.so"
    rest = b"" if is_cut else whole[at + len(junk) :]
    (spoilt := tmp_path / "spoilt.so").write_bytes(whole[:at] + junk + rest)
    needed = needed_by(spoilt)
    assert needed == [] if is_cut else all(isinstance(name, str) for name in needed)
