"""The scripts in ci/, and the manual's commands as they are typed. See test_release.py too."""

import json
import sys

import pytest

from harness import RELEASE, run, wheels_in
from manual import blocks, commands

PYTHON = {"PYTHON": sys.executable}


@pytest.mark.thorough
def test_the_release_of_a_source_build(checkout, jax, tmp_path):
    script, folder = checkout.root / "ci/release_from_source.sh", tmp_path / "out"
    run(script, folder, jax.root, "--nosmoke", "--verify_reproducible", env=PYTHON)
    statement = json.loads((folder / "provenance.intoto.json").read_text())
    inputs = {
        r["name"]: r for r in statement["predicate"]["buildDefinition"]["resolvedDependencies"]
    }
    assert inputs["the JAX checkout"]["digest"]["gitCommit"] == jax.git("rev-parse", "HEAD").strip()
    assert f"| source {RELEASE}+selfbuilt | everything |" in (folder / "summary.md").read_text()


def test_the_newest_jax_is_pinned_and_planned(second_checkout, tmp_path):
    script = second_checkout.root / "ci/release_newest_jax.sh"
    output = run(script, tmp_path / "out", "--python_version=3.13", "--dry_run", env=PYTHON)
    newest = output.partition("--base_version=")[2].split()[0]
    assert f"release {newest}" in output


@pytest.mark.thorough  # test_guides.py does the guides.
def test_the_readme(checkout, dist, tmp_path):
    for words in commands("README.md"):
        checkout.run(*words, cwd=tmp_path)
    assert len(wheels_in(tmp_path / "dist")) == 3


def test_the_manuals_program(environment):
    (program,) = blocks("docs/wheels.md", "python")
    assert environment.script(program, JAX_PLATFORMS="cpu").endswith("[3. 3. 3. 3.]\n")
