"""`release`, `--strip` and `--target_cpu`."""

import itertools
import json
import sys
import zipfile
from xml.etree import ElementTree

import pytest

import small_bases
from fake_wheels import contents_of, info_of
from harness import ONE_GPU, RELEASE, hashes_in, one_error, run, wheels_in
from jax_checkouts import JaxCheckout, write
from jaxwright import __version__
from jaxwright.host.files import sha256_of

OTHER_PYTHON = "3.12" if sys.version_info < (3, 12) else "3.13"
OUR_PYTHON = f"3.{sys.version_info.minor}"


def files_in(folder):
    return {
        p.relative_to(folder).as_posix(): sha256_of(p) for p in folder.rglob("*") if p.is_file()
    }


def checks_in(report):
    return {check["id"]: check for check in json.loads(report.read_text())["checks"]}


@pytest.fixture(scope="module")
def released(checkout, first_build, tmp_path_factory):
    """A stripped jaxlib, through every stage."""
    folder = tmp_path_factory.mktemp("release") / "the release"
    secret = "--bazel_options=--remote_header=Authorization=Bearer hunter2"
    env = {"PYTHON": sys.executable, "GITHUB_STEP_SUMMARY": folder.with_name("step.md")}
    run(checkout.root / "ci/release.sh", folder, "--strip", secret, env=env)
    assert folder.with_name("step.md").read_text() == (folder / "summary.md").read_text()
    return folder


def test_a_release_is_proved_and_describes_itself(released):
    wheel = wheels_in(released)["jaxlib"]
    assert run("sha256sum", "--check", "SHA256SUMS", cwd=released).count(": OK") == 2
    checks = checks_in(released / "report.json")
    label = f"cp3{sys.version_info.minor}"
    assert {checks[id]["status"] for id in ("elf.platform", f"{label}.cache.hit")} == {"pass"}
    assert len(ElementTree.parse(released / "junit.xml").findall(".//testcase")) == len(checks)
    assert wheel.name.replace("_", r"\_") in (released / "summary.md").read_text()

    text = (released / "provenance.intoto.json").read_text()
    statement = json.loads(text)
    assert {"name": wheel.name, "digest": {"sha256": sha256_of(wheel)}} in statement["subject"]
    inputs = statement["predicate"]["buildDefinition"]["resolvedDependencies"]
    for start in (f"jaxlib-{RELEASE}-", f"JAX {RELEASE}", "gxx_impl_linux-64-", "bazel-7"):
        assert any(resource["name"].startswith(start) for resource in inputs)
    assert "--strip" in text
    assert "hunter2" not in text

    sbom = json.loads(info_of(wheel, "sboms/jaxwright.cdx.json"))
    assert sbom["metadata"]["component"]["version"] == wheel.name.split("-")[1]
    names = {component["name"] for component in sbom["components"]}
    assert {"jaxlib", "libstdcxx-devel_linux-64", "jaxlib/kernels/libkernels.so"} <= names


def test_pip_takes_the_index_and_gdb_the_symbols(released, dist, test_tools, tmp_path):
    options = ("--isolated", "--no-deps", "--no-compile", f"--target={tmp_path}")
    index = f"--index-url={(released / 'simple').as_uri()}"
    run(
        sys.executable,
        "-Im",
        "pip",
        "install",
        *options,
        index,
        "jaxlib",
        env={"PIP_CONFIG_FILE": "/dev/null"},
    )
    assert (
        wheels_in(released)["jaxlib"].name.split("-")[1]
        in (tmp_path / "jaxlib/version.py").read_text()
    )

    name = "jaxlib/libjax_common.so"
    whole = zipfile.ZipFile(wheels_in(dist)["jaxlib"]).getinfo(name).file_size
    assert (tmp_path / name).stat().st_size < whole - 80e6
    zipfile.ZipFile(next(released.glob("*.symbols.zip"))).extractall(tmp_path / "symbols")
    gdb = (test_tools / "bin/gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off")
    ask = (
        *gdb,
        "-ex",
        "info address tridiagonal_solve_perturbed_ffi",
        tmp_path / "jaxlib/cpu/_lapack.so",
    )
    assert "No symbol" in run(*ask, status=1)
    (tmp_path / "symbols/jaxlib/cpu/.debug").rename(tmp_path / "jaxlib/cpu/.debug")
    assert '"tridiagonal_solve_perturbed_ffi" is at 0x' in run(*ask)


@pytest.mark.thorough
def test_the_gpu_job_passes_only_on_a_gpu(checkout, released, dist, tmp_path):
    script, env = checkout.root / "ci/test_on_gpu.sh", {"PYTHON": sys.executable}
    assert "0 wheels called jax_cuda12_plugin" in run(script, released, 12, env=env, status=2)

    folder = tmp_path / "the set"
    folder.mkdir()
    for wheel in wheels_in(dist).values():
        (folder / wheel.name).hardlink_to(wheel)
    sums = run("sha256sum", *(wheel.name for wheel in folder.iterdir()), cwd=folder)
    (folder / "SHA256SUMS").write_text(sums)
    output = run(script, folder, 12, "--only=gpu.backend", env=env, status=1)
    assert "--device=gpu, but" in output


def test_a_later_build_leaves_nothing_that_describes_the_release(small, released, tmp_path):
    run("cp", "-a", f"{released}/.", tmp_path)
    (tmp_path / "simple/mine.txt").write_text("mine")
    small.build(tmp_path)
    left = {name for name in files_in(tmp_path) if not name.endswith((".whl", ".lock"))}
    assert left == {"jaxwright-manifest.json", "simple/mine.txt"}


def test_a_failed_check_leaves_the_folder_as_it_was(small, own_dist, tmp_path):
    before, report = files_in(own_dist), tmp_path / "report.json"
    flags = ("release", f"--output_path={own_dist}", f"--json={report}")
    small.run(*flags, "--budget=jaxlib=50kB", status=1)
    assert checks_in(report)["size.budget"]["status"] == "fail"

    (tmp_path / "overlay/jaxlib").mkdir(parents=True)
    (tmp_path / "overlay/jaxlib/__init__.py").write_text("raise ImportError('planted')")
    assert "planted" in small.run(*flags, f"--overlay={tmp_path / 'overlay'}", status=1)
    assert files_in(own_dist) == before

    (own_dist / "SHA256SUMS").write_text("mine")
    assert "was not put there by jaxwright" in one_error(small.run(*flags, status=2))


@pytest.mark.thorough
def test_a_matrix_has_one_label_and_builds_each_wheel_once(checkout, small_set, home, tmp_path):
    for python, major in itertools.product((OUR_PYTHON, OTHER_PYTHON), (12, 13)):
        abi = f"cp{python.replace('.', '')}"
        small_bases.write(tmp_path / "bases", home / "pjrt.so", abi, major)
    dist = tmp_path / "dist"
    flags = (f"--python_version={OUR_PYTHON},{OTHER_PYTHON}", "--cuda_major_version=12,13")
    flags += ("--enable_cuda", ONE_GPU, f"--base_wheels={tmp_path / 'bases'}", "--nosmoke")
    output = checkout.run("release", *flags, "--verbose", cwd=tmp_path)
    released = hashes_in(dist)
    assert (len(released), len({name.split("-")[1] for name in released})) == (8, 1)
    commands = "\n".join(line for line in output.splitlines() if line.startswith("$ "))
    assert [commands.count(f"jax_cuda13_{part}_wheel") for part in ("pjrt", "plugin")] == [1, 2]
    assert checks_in(dist / "report.json")["cp312-cuda13.smoke"]["status"] == "skip"

    # Such a base is not the index's, whatever its name.
    statement = json.loads((dist / "provenance.intoto.json").read_text())
    assert __version__ in json.dumps(statement["predicate"]["runDetails"])
    sboms = [info_of(dist / name, "sboms/jaxwright.cdx.json") for name in released]
    assert "pkg:pypi/jax" not in json.dumps(statement)
    for sbom in map(json.loads, sboms):
        assert "pkg:pypi/jax" not in json.dumps(sbom["components"])

    # A wheel that has nothing to do with the release takes nothing from it.
    checkout.build(dist, "--wheels=jax-cache")
    assert hashes_in(dist).items() > released.items()
    assert run("sha256sum", "--check", "SHA256SUMS", cwd=dist).count(": OK") == 8


def test_our_own_files_do_not_make_a_repository_modified(small, tmp_path):
    files = {"a.cc": 'extern "C" void A() {}', "kernels.toml": "targets.a.cpu = 'A'"}
    repository = JaxCheckout(write(tmp_path, files))
    repository.git("init")
    repository.commit()

    def is_modified():
        small.run("release", "--nosmoke", "--kernels=.", cwd=tmp_path)
        statement = json.loads((tmp_path / "dist/provenance.intoto.json").read_text())
        inputs = statement["predicate"]["buildDefinition"]["resolvedDependencies"]
        return next(r for r in inputs if "kernels in" in r["name"])["annotations"]["modified"]

    assert not is_modified()
    assert (tmp_path / "compile_commands.json").exists()
    (tmp_path / "new.h").touch()
    assert is_modified()


def test_a_second_build_names_the_member_that_differs(small, tmp_path):
    (tmp_path / "clock").mkdir()
    (tmp_path / "clock/kernels.toml").write_text("targets.clock.cpu = 'Clock'")
    (tmp_path / "clock/a.cc").write_text('extern "C" const char* Clock() { return __TIME__; }')
    report = tmp_path / "report.json"
    flags = ("--wheels=jaxlib,jax-cache", f"--kernels={tmp_path / 'clock'}", f"--json={report}")
    out = f"--output_path={tmp_path / 'out'}"
    small.run("release", *flags, "--nosmoke", "--verify_reproducible", out, status=1)
    found = {id.split(".")[1][:6]: c for id, c in checks_in(report).items() if "reproducible" in id}
    assert found["jaxlib"]["detail"].endswith("second build: jaxlib/kernels/libkernels.so")
    assert found["jax_ca"]["status"] == "pass"
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("target", "wheels", "platform"),
    [
        pytest.param("darwin_arm64", "jaxlib", "macosx_11_0_arm64", marks=pytest.mark.thorough),
        ("windows", "jaxlib", "win_amd64"),
    ],
)
def test_other_machines_are_audited_but_not_run(
    checkout, first_build, tmp_path, target, wheels, platform
):
    flags = (f"--target_cpu={target}", f"--wheels={wheels}", f"--output_path={tmp_path}")
    assert "Our compiled kernels are left out" in checkout.run("release", *flags)
    for wheel in wheels_in(tmp_path).values():
        assert wheel.name.endswith(f"-{platform}.whl")
        assert not [name for name in contents_of(wheel) if "libkernels" in name]
    assert "jaxlib/cache/__init__.py" in contents_of(wheels_in(tmp_path)["jaxlib"])
    for name in ("summary.md", "junit.xml"):
        assert "audited but not run" in (tmp_path / name).read_text()
