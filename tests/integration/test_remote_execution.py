"""Kernels compiled and linked on a real server's workers. The tests run in order."""

import shutil
import subprocess

import pytest

from buildbox import BuildBox, wait_until
from harness import ONE_GPU, REPOSITORY, Checkout, cached, hashes_in, one_error, run
from plain_kernels import plain_folder, value_in, write

NO_DISK_CACHE = "--bazel_options=--disk_cache="
EXAMPLE = ("--name=rms-norm", ONE_GPU)


@pytest.fixture(scope="module")
def server(test_tools, tmp_path_factory):
    server = BuildBox(tmp_path_factory.mktemp("buildbox"), test_tools / "bin/bwrap").start()
    yield server
    server.kill()


@pytest.fixture(scope="module")
def remote(server, first_build, tmp_path_factory):
    """A checkout of its own, since Bazel 9 would stop the server of the shared one."""
    root = Checkout.copy_to(tmp_path_factory.mktemp("remote")).root
    yield Checkout(root, (f"--remote_executor={server.url}", NO_DISK_CACHE))
    Checkout(root).shut_down()


def kernels(checkout, folder, output, *arguments, **options):
    return checkout.run("kernels", folder, f"--output_path={output}", *arguments, **options)


@pytest.mark.thorough
def test_a_bare_worker_makes_the_bytes_of_a_local_build(remote, server, example_wheel, tmp_path):
    source = shutil.copytree(REPOSITORY / "examples/rms_norm", tmp_path / "rms_norm")
    kernels(remote, source, tmp_path / "out", *EXAMPLE)
    assert server.actions() == ["libkernels.so", "libkernels.so", "rms_norm.cc.o", "rms_norm.cu.o"]
    assert (tmp_path / "out" / example_wheel.name).read_bytes() == example_wheel.read_bytes()


@pytest.mark.thorough
def test_a_second_user_compiles_and_links_nothing(server, example_wheel, test_tools, tmp_path):
    theirs = Checkout.copy_to(tmp_path / "their checkout")
    source = shutil.copytree(REPOSITORY / "examples/rms_norm", tmp_path / "work/rms_norm")
    flags = [f"--remote_executor={server.url}", f"--output_path={tmp_path / 'out'}"]
    flags += [f"--bazel_path={cached('toolchains/bazel-9*/launcher/bazel')}", *EXAMPLE]
    command = theirs.command("kernels", source, *flags)[1:]
    try:
        run(test_tools / "bin/python3.12", *command, env={"JAXWRIGHT_CACHE_DIR": tmp_path / "c"})
    finally:
        theirs.shut_down()
    assert list(tmp_path.glob("c/toolchains/gcc-*/bin"))
    assert server.actions() == []
    assert (tmp_path / "out" / example_wheel.name).read_bytes() == example_wheel.read_bytes()


@pytest.mark.thorough
def test_jaxlib_is_spliced_here_around_remote_kernels(remote, server, small, small_dist, tmp_path):
    remote.build(tmp_path, *small.flags)
    assert len(server.actions()) == 2
    assert hashes_in(tmp_path).items() < hashes_in(small_dist).items()


def test_files_that_options_name_are_sent(remote, server, tmp_path):
    """The one test here that is not `thorough`, since it sends no CUDA compiler."""
    outside = write(tmp_path / "outside", {"value.h": "#define VALUE 5"})
    folder = plain_folder(tmp_path / "folder", "#include <value.h>")
    kernels(remote, folder, tmp_path / "out", "--name=mine", f"--bazel_options=--copt=-I{outside}")
    assert server.actions() == ["a.cc.o", "libkernels.so"]
    assert value_in(tmp_path / "out") == 5


@pytest.mark.thorough
def test_a_worker_cross_compiles_to_the_bytes_of_a_local_build(remote, server, checkout, tmp_path):
    source = shutil.copytree(REPOSITORY / "examples/rms_norm", tmp_path / "rms_norm")
    for builder, out in ((remote, "there"), (checkout, "here")):
        kernels(builder, source, tmp_path / out, *EXAMPLE, "--target_cpu=aarch64")
    assert server.actions() == ["libkernels.so", "libkernels.so", "rms_norm.cc.o", "rms_norm.cu.o"]
    assert hashes_in(tmp_path / "there") == hashes_in(tmp_path / "here")


@pytest.mark.thorough
def test_a_server_that_dies_gives_one_message_and_the_next_run_resumes(remote, server, tmp_path):
    folder, out = plain_folder(tmp_path / "folder", "int B();", value="B()"), tmp_path / "out"
    kernels(remote, write(folder, {"b.cc": "int B() { return 1; }"}), out, "--name=mine")
    server.actions()
    write(folder, {"b.cc": "int B() { return 2; }"})
    server.hold.touch()
    command = remote.command("kernels", folder, "--name=mine", f"--output_path={out}")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as build:
        wait_until(server.actions)
        server.kill()
        output = build.stdout.read().decode()
    assert build.returncode == 1
    assert one_error(output).startswith("The remote server failed or went away:\nCompiling ")
    assert f"{folder}/b.cc" in output
    assert value_in(out) == 1

    server.hold.unlink()
    server.start()
    kernels(remote, folder, out, "--name=mine")
    assert server.actions() == ["b.cc.o", "libkernels.so"]
    assert value_in(out) == 2


@pytest.mark.thorough
def test_bazel_7_is_told_that_the_server_refuses_it(remote, tmp_path):
    old = f"--bazel_path={cached('toolchains/bazel-7*/launcher/bazel')}"
    folder = plain_folder(tmp_path / "folder", value="7")
    output = kernels(remote, folder, tmp_path / "out", "--name=mine", old, status=1)
    assert one_error(output).startswith("The remote server refuses this Bazel")
