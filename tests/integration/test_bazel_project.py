"""Another Bazel project loads our rules, as examples/bazel_project does."""

import shutil

import pytest

from harness import REPOSITORY, edited, one_error, run

CALL = "import jax, scale_kernels; print(scale_kernels.scale(jax.numpy.arange(3.0), 1.5))"


@pytest.mark.parametrize("version", ["7.7.1", pytest.param("9.0.0", marks=pytest.mark.thorough)])
def test_the_example_makes_a_wheel_for_stock_jax(
    checkout, first_build, stock_jax, tmp_path, version
):
    project = shutil.copytree(REPOSITORY / "examples/bazel_project", tmp_path / "my project")
    (project / ".bazelversion").write_text(version)
    lines = checkout.run("configure", project).partition("To build:\n")[2]
    try:
        run("sh", "-ec", lines)
        (wheel,) = project.glob("bazel-bin/wheel/scale_kernels-1.0-py3-none-manylinux_2_17_*.whl")
        assert run(stock_jax.new("jax==0.12.1", wheel), "-Ic", CALL) == "[0.  1.5 3. ]\n"

        with edited(project / "math/BUILD.bazel", '    hdrs = ["multiply.h"],\n', ""):
            assert "math/multiply.h: No such file" in run("sh", "-ec", lines, status=1)
        # The sandbox does not hide an absolute path, so our own check has to see it.
        with edited(project / "BUILD.bazel", '["scale.cc"]', '["scale.cc", "more.cc"]'):
            (project / "more.cc").write_text(f'#include "{project}/math/multiply.h"\n')
            assert "add it to `hdrs`" in run("sh", "-ec", lines, status=1)
    finally:
        run("sh", "-ec", lines.replace("build //...", "shutdown"))


def test_a_folder_that_is_no_project_is_refused(checkout, tmp_path):
    assert "is not a Bazel project" in one_error(checkout.run("configure", tmp_path, status=2))
    assert list(tmp_path.iterdir()) == []
