"""Builds from a JAX checkout, with real Bazel 7 and 9, gcc and nvcc."""

import json
import re
import shutil
import sys

import pytest
from uv import find_uv_bin

from fake_wheels import contents_of
from harness import CUDA, RELEASE, cached, hashes_in, one_error, run, wheels_in
from jax_checkouts import NEXT, shut_down, write, xla_files
from jaxwright.jax_wheels.checkout import patched_copy
from jaxwright.wheel import fatbin

bzlmod_if_thorough = pytest.mark.parametrize(
    "jax", ["workspace", pytest.param("bzlmod", marks=pytest.mark.thorough)], indirect=True
)

REPORT = """
import ctypes, json, pathlib, jax, jaxlib.lapack, numpy
site, found = pathlib.Path(jaxlib.__path__[0]).parent, {}
for package, function in [
    ("jaxlib", "jaxlib_marker"),
    ("jax_plugins/xla_cuda12", "mosaic_marker"),
    ("jax_cuda12_plugin", "cuda_marker"),
]:
    if (site / package / "marker.so").exists():
        marker = ctypes.CDLL(str(site / package / "marker.so"))[function]
        marker.restype = ctypes.c_char_p
        found[function] = marker().decode()
if hasattr(jaxlib.lapack, "EDITED"):
    found["python"] = "edited"
x = numpy.ones(2, "float32")
axpy = jax.ffi.ffi_call("jaxwright_axpy", jax.ShapeDtypeStruct(x.shape, x.dtype))
assert axpy(x, x, alpha=numpy.float32(2)).tolist() == [3, 3]
if (site / "jax_plugins/xla_cuda12/xla_cuda_plugin.so").stat().st_size > 1e6:  # The real one.
    assert "cuda" in jax._src.xla_bridge._backend_factories
print(json.dumps(found))
"""


@pytest.fixture
def build(checkout, jax, tmp_path):
    def run_build(*arguments, **options):
        before = jax.git("diff"), jax.git("status", "--porcelain")
        output = checkout.build(tmp_path / "out", f"--jax_source={jax.root}", *arguments, **options)
        assert (jax.git("diff"), jax.git("status", "--porcelain")) == before
        return output

    return run_build


@pytest.fixture
def installed(environment, tmp_path):
    """Installs the set in front of the shared environment's, runs it, and says what is in it."""

    def report():
        target = tmp_path / "installed"
        wheels = wheels_in(tmp_path / "out").values()
        options = ["--no-deps", "--no-cache", f"--python={sys.executable}", f"--target={target}"]
        run(find_uv_bin(), "pip", "install", *options, *wheels)
        code = f"import sys; sys.path.insert(0, {str(target)!r})\n{REPORT}"
        env = {"JAX_PLATFORMS": "cpu", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": 1}
        if next(target.glob("jax_plugins/*/*plugin.so")).stat().st_size < 1e6:
            del env["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"]  # So that the small one is never loaded.
        found = json.loads(environment.script(code, **env).splitlines()[-1])
        shutil.rmtree(target)
        return found

    return report


def origins(output):
    return dict(re.findall(r"^  jax(?:-cuda12-)?(\w+): (.*)", output, re.MULTILINE))


@bzlmod_if_thorough
def test_nothing_changed_compiles_nothing(checkout, jax, dist, tmp_path):
    # From inside, the checkout is the default.
    output = checkout.build(tmp_path, *CUDA, cwd=jax.root / "jaxlib")
    assert set(origins(output).values()) == {"release (nothing in it changed)"}
    assert hashes_in(tmp_path) == hashes_in(dist)


@bzlmod_if_thorough
def test_a_python_edit_is_overlaid(jax, build, installed):
    jax.edit("jaxlib/lapack.py", "\nimport", "\nEDITED = True\nimport")
    output = build(*CUDA)
    assert origins(output)["lib"] == "release (only Python changed: jaxlib/lapack.py)"
    assert "Compiling JAX" not in output
    assert installed() == {"python": "edited"}


@bzlmod_if_thorough
def test_a_native_edit_compiles_just_its_wheel(jax, build, installed):
    jax.edit("jaxlib/marker.cc", "original", "edited")
    jax.edit("jaxlib/lapack.py", "\nimport", "\nEDITED = True\nimport")
    output = build(*CUDA)
    assert origins(output)["lib"] == "source (jaxlib/marker.cc changed)"
    assert re.search(rf"jaxlib-{RELEASE}\+jw\w+ .* source {RELEASE} +everything", output)
    assert installed() == {"jaxlib_marker": "edited pinned release", "python": "edited"}


@pytest.mark.thorough
def test_a_patch_to_native_code_is_compiled_in_a_copy(jax, build, installed, store, tmp_path):
    jax.edit("jaxlib/marker.cc", "original", "patched")
    jax.edit("jaxlib/lapack.py", "\nimport", "\nEDITED = True\nimport")
    (tmp_path / "fix.patch").write_text(jax.git("diff"))
    jax.reset()
    try:
        output = build(*CUDA, f"--patch={tmp_path}/fix.patch")
    finally:
        shut_down(patched_copy.folder_for(store, jax.root))
    assert origins(output)["lib"] == "source (jaxlib/marker.cc changed)"
    assert "jaxlib has fix.patch" in output
    assert installed() == {"jaxlib_marker": "patched pinned release", "python": "edited"}


@pytest.mark.thorough
@bzlmod_if_thorough
def test_mosaic_gpu_reaches_both_cuda_wheels(jax, build, installed):
    jax.edit("jaxlib/mosaic/gpu/marker.cc", "original", "edited")
    jax.commit()
    assert origins(build(*CUDA))["lib"].startswith("release")
    assert installed() == {"mosaic_marker": "edited pinned", "cuda_marker": "original"}


@pytest.mark.thorough
@bzlmod_if_thorough
def test_xla_reaches_all(build, installed, tmp_path):
    xla = write(tmp_path / "my xla", xla_files("local"))
    output = build(*CUDA, "--target_cpu_features=native", env={"JAXCI_XLA_GIT_DIR": xla})
    assert [origin[:6] for origin in origins(output).values()] == ["source"] * 3
    assert installed() == {
        "jaxlib_marker": "original local native",
        "mosaic_marker": "original local",
        "cuda_marker": "original",
    }


@pytest.mark.thorough
@bzlmod_if_thorough
def test_an_unreleased_version_is_checked_with_its_own_jax(jax, build, tmp_path):
    jax.git("switch", "--detach", "main")
    output = build("--smoke")
    assert f"There is no base for jaxlib {NEXT}" in origins(output)["lib"]
    assert f"jaxlib-{NEXT}.dev0+jw" in output
    assert re.search(r"pass  runtime .*kernel", output)
    assert "jax/edited.py" in contents_of(wheels_in(tmp_path / "out")["jax"])


@pytest.mark.thorough
def test_a_gpu_that_the_base_lacks_is_compiled_for(build, tmp_path):
    smi = write(tmp_path, {"bin/nvidia-smi": "#!/bin/sh\necho 8.7; echo 8.7"}) / "bin/nvidia-smi"
    smi.chmod(0o755)
    path = {"PATH": f"{smi.parent}:/usr/bin:/bin"}
    output = build(*CUDA, "--cuda_compute_capabilities=local", env=path)
    assert "sm_87, for which the base has no code" in origins(output)["plugin"]
    files = contents_of(wheels_in(tmp_path / "out")["jax_cuda12_plugin"])
    for library in ("marker.so", "kernels/libkernels.so"):
        assert set(fatbin.architectures(files[f"jax_cuda12_plugin/{library}"])) == {"sm_87"}


def test_a_stale_binary_is_never_shipped_unnoticed(jax, build):
    jax.edit("jaxlib/marker.cc", "original", "edited")
    output = build("--from_source=none")
    assert "warning: jaxlib is not compiled" in output
    assert "jaxlib is STALE: jaxlib/marker.cc changed" in output


def test_a_failure_shows_the_first_error_and_the_next_run_resumes(jax, build):
    jax.edit("jaxlib/cuda/marker.cu", "= 1", "= 24601")
    jax.edit("jaxlib/mosaic/gpu/marker.cc", "return", "no_such_name; return")
    message = one_error(build(*CUDA, "--bazel_options=--keep_going", status=1))
    assert re.match(
        r"Compiling jaxlib/mosaic/gpu/marker.cc failed:\n(.*\n)*.*no_such_name", message
    )
    assert "Full log: " in message
    jax.edit("jaxlib/mosaic/gpu/marker.cc", "no_such_name; ", "/* mended */ ")
    output = build(*CUDA, "--verbose", "--bazel_options=--subcommands")
    assert set(re.findall(r"SUBCOMMAND.*Compiling (jaxlib/\S+)'", output)) == {
        "jaxlib/mosaic/gpu/marker.cc"
    }


def test_a_compiler_that_is_killed_is_recognised(build, tmp_path):
    compiler = write(tmp_path, {"cxx": "#!/bin/sh\nkill -KILL $$"}) / "cxx"
    compiler.chmod(0o755)
    output = build(f"--bazel_options=--define=cxx={compiler}", status=1)
    assert one_error(output).startswith("The build was killed, most likely for lack of memory")


@pytest.mark.thorough
def test_a_failed_download_is_recognised(jax, build):
    workspace = jax.root / "WORKSPACE"
    text = workspace.read_text().replace("xla.tar", "missing.tar")
    workspace.write_text(re.sub("[0-9a-f]{64}", "0" * 64, text))
    assert "could not download a dependency" in one_error(build(status=1))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("files", "count"),
    [("[]", 0), ('[":jax_cuda12_pjrt_wheel", ":real"]', 2)],
)
def test_a_target_must_yield_one_wheel(jax, build, files, count):
    jax.edit("jaxlib/tools/BUILD.bazel", '"jaxlib_wheel"', '"real"')
    with (jax.root / "jaxlib/tools/BUILD.bazel").open("a") as file:
        file.write(f'filegroup(name = "jaxlib_wheel", srcs = {files})\n')
    assert f"made {count} wheels instead of one" in one_error(build(*CUDA, status=1))


def test_a_checkout_is_told_of_a_bazel_that_cannot_be_had(jax, build):
    jax.edit(".bazelversion", "7.7.1", "7.99.0")
    message = one_error(build(status=2))
    assert "conda-forge has no bazel 7.99.0" in message
    assert "--bazel_path" in message


def test_configure_only_prints_a_command_that_makes_the_base(jax, build, tmp_path):
    output = build("--from_source=all", "--configure_only")
    run("sh", "-ec", re.search(r"yourself:\n((?:  .*\n)+)", output)[1])
    assert list(jax.root.glob(f"bazel-bin/jaxlib/tools/dist/jaxlib-{RELEASE}+selfbuilt-*.whl"))
    assert not (tmp_path / "out").exists()


@pytest.mark.thorough
def test_url_at_ref(checkout, jax, tmp_path):
    jax.git("switch", "--force-create", "feature/x")
    jax.edit("jaxlib/marker.cc", "original", "remote")
    jax.commit()
    url = jax.root.as_uri()
    output = checkout.build(tmp_path, f"--jax_source={url}@feature/x")
    shut_down(cached("sources/*/.git/shallow").parents[1])
    # The clone is shallow, and its origin cannot serve the release's commit.
    assert "source (the checkout lacks the release's commit" in origins(output)["lib"]
    assert b"remote pinned" in contents_of(wheels_in(tmp_path)["jaxlib"])["jaxlib/marker.so"]

    short = jax.git("rev-parse", "--short", "HEAD").strip()
    assert "jaxlib: source" in checkout.run(f"--jax_source={url}@{short}", "--dry_run")
    for ref in ("no-such-branch", "abcdef12"):
        refusal = checkout.run(f"--jax_source={url}@{ref}", "--dry_run", status=2)
        assert f"no branch, tag or commit called {ref}" in one_error(refusal)
