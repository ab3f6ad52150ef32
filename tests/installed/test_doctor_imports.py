"""The doctor tries what the user will import, and tries its own changes of versions."""

import pytest

from checking import NEWEST, environment, wheel

BROKEN, SOUND = "import jax\nwalk = jax.tree_map\n", "import jax\nwalk = jax.tree.map\n"
ONLY = "packages.requirements,imports"


@pytest.fixture
def index(tmp_path):
    """Releases a library in a folder that takes the place of the package index."""
    wheel(tmp_path, "jax", {}, NEWEST)
    return lambda name, version, code, *requires: wheel(
        tmp_path, name, {f"{name}/__init__.py": code}, version, requires=["jax", *requires]
    )


@pytest.fixture
def env(stock_jax, index, tmp_path):
    env = environment(stock_jax, f"jax=={NEWEST}", "flatbuffers")
    places = {"UV_INDEX_URL": tmp_path.as_uri(), "UV_FIND_LINKS": tmp_path}
    env.variables = places | {"UV_EXTRA_INDEX_URL": ""}
    index("oldlib", "1.0", BROKEN)
    env.pip("install", "oldlib")
    return env


def test_the_fix_is_tried_and_keeps_to_what_other_packages_require(env, index, tmp_path):
    index("oldlib", "2.0", SOUND)
    (tmp_path / "oldlib-3.0.tar.gz").write_text("An sdist is never opened.")
    env.pip("install", "--no-deps", index("private", "1.0", "", "oldlib<2"))
    results = env.doctor(ONLY, status=1)
    said = results.said("imports.modules")
    assert f"oldlib 1.0 uses jax.tree_map, which jax {NEWEST} does not have." in said
    assert "public modules of JAX, oldlib, private." in said
    assert not results.fixes

    env.pip("uninstall", "private")
    results = env.doctor(ONLY, status=1)
    assert f"work together: oldlib 2.0, jax {NEWEST}." in results.said("imports.modules")
    assert (env.site / "oldlib/__init__.py").read_text() == BROKEN
    env.mend(results)
    env.execute(env.python, "-Bc", "import oldlib")


@pytest.mark.thorough
def test_a_release_that_breaks_another_library_is_not_advised(env, index):
    index("oldlib", "2.0", SOUND)
    user = "try:\n import oldlib\nexcept AttributeError:\n pass\nelse:\n oldlib.gone"
    env.pip("install", "--no-deps", index("user", "1.0", user))
    results = env.doctor(ONLY, status=1)
    assert "No versions were found" in results.said("imports.modules")
    assert not results.fixes


@pytest.mark.thorough
def test_a_namesake_does_not_stand_in_for_a_package_that_the_index_lacks(env, index, tmp_path):
    next(tmp_path.glob("oldlib-1.0-*")).unlink()
    index("oldlib", "99", f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert not env.doctor(ONLY, status=1).fixes
    assert not (tmp_path / "ran").exists()


def test_a_library_that_gets_jax_through_another_is_tried(env, index, tmp_path):
    env.pip("uninstall", "oldlib")
    top = wheel(tmp_path, "top", {"top/__init__.py": BROKEN}, requires=["Middle.Lib"])
    env.pip("install", "--no-deps", index("middle_lib", "1.0", SOUND), top)
    assert "top 1.0 uses jax.tree_map" in env.doctor("imports", status=1).said("imports.modules")


def test_with_no_network_the_fix_is_said_to_be_untried(env):
    env.pip("uninstall", "opt_einsum")
    env.variables |= {"UV_INDEX_URL": "http://127.0.0.1:9", "UV_HTTP_RETRIES": 0}
    said = env.doctor("packages.requirements", status=1).said("packages.requirements")
    assert "Nothing was tried" in said
    assert "cannot be reached" in said
    assert f"opt_einsum jax=={NEWEST}" in said


def test_named_modules_are_tried_on_the_cpu(env):
    env.pip("uninstall", "oldlib")
    (env.folder / "mine.py").write_text("import os; assert os.environ['JAX_PLATFORMS'] == 'cpu'")
    said = env.doctor("imports", "--module=mine", "--module=gone", status=1).said("imports.modules")
    assert said.startswith("fail: `import gone` fails, because gone is absent.")
    assert "`import mine`" not in said
    assert "JAX, mine, gone." in said
    env.doctor("imports", "--module=a b;", status=2)


@pytest.mark.thorough
def test_an_import_that_hangs_is_named(env):
    (env.folder / "slow.py").write_text("import time; time.sleep(600)")
    results = env.doctor("imports", "--module=slow", "--timeout=10", status=1)
    assert "It was importing slow." in results.said("imports.modules")


def test_a_healthy_install_is_pointed_to_bisect(env, capsys):
    env.pip("uninstall", "oldlib")
    env.doctor(status=0)
    assert "jaxwright bisect -- " in capsys.readouterr().out


#: The module that fails, what is installed, and what the fix must hold.
REPORTS = {
    "flaport/meow 39": (
        "jax.scipy.linalg",
        "jax==0.4.23 jaxlib==0.4.23 scipy==1.13.0 numpy<2 ml_dtypes<0.5",
        "'scipy<1.12'",
    ),
    "conda-forge/jaxlib-feedstock 259": (
        "jax",
        "jaxlib==0.4.23 jax==0.4.23 scipy==1.13.0 numpy==2.0.0 ml_dtypes==0.3.2",
        "'numpy<2'",
    ),
    "AI-Hypercomputer/jetstream-pytorch 96": (
        "flax",
        "jax==0.4.24 jaxlib==0.4.24 flax==0.7.2 numpy<2 scipy<1.13 optax==0.1.9"
        " orbax-checkpoint==0.5.3",
        "flax==0.8",
    ),
    "google-deepmind/alphafold 1064": (
        "jax",
        "jaxlib==0.4.38 jax==0.4.26 numpy==2.2.2 scipy==1.15.1 ml_dtypes==0.5.1",
        "jaxlib==0.4.26",
    ),
    "pyro-ppl/numpyro 2174": ("numpyro", "jax==0.10.0 numpyro==0.20.1", "numpyro==0.21"),
    "pyro-ppl/numpyro 2051": ("numpyro", "jax==0.7.0 numpyro==0.18.0", "numpyro==0.19.0"),
    "neuralgcm/neuralgcm 333": ("haiku", "jax==0.6.0 dm-haiku==0.0.13", "dm-haiku=="),
    "tensorflow/probability 2009": (
        "tensorflow_probability.substrates.jax",
        "jax==0.7.0 tensorflow-probability==0.25.0",
        "jax==0.6.2",
    ),
}


@pytest.mark.thorough
@pytest.mark.parametrize(("module", "installed", "advice"), REPORTS.values(), ids=REPORTS)
def test_public_reports(stock_jax, module, installed, advice):
    env = environment(stock_jax, *installed.split())
    results = env.doctor(status=1)
    (fix,) = results.fixes
    assert advice in fix
    env.mend(results)
    env.execute(env.python, "-Bc", f"import {module}")
