"""`patch edit`, `patch save` and `patch rebase`, with real Git on small releases."""

import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

import pinned_releases
from fake_wheels import contents_of
from jaxwright import api
from jaxwright.cli import main
from jaxwright.host.files import write_if_changed
from patching import appending, unified

pytestmark = pytest.mark.processes

OLD = "".join(f"n{number} = {number}\n" for number in range(40))
NEW = "# A line more.\n" + OLD.replace("n3 = 3", "n3 = 'upstream'").replace("n30 = 30", "n30 = 0")
FILES = ("jax/a.py", "jax/b.py", "jaxlib/c.py")
TESTS = appending("tests/a_test.py", "a\n", "b")
SETTINGS = """\
# Ours.
base_version = "1.0"  # Pinned.
layer = false
patch = [
    "patches/first.patch",  # Why the first.
]
"""


def change(path, number, value):
    return unified(path, OLD, OLD.replace(f"n{number} = {number}\n", f"n{number} = {value}\n"))


def git(*arguments, cwd="src"):
    command = ["git", "-c", "user.name=Ann", "-c", "user.email=ann@example.invalid", *arguments]
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def commit(path, text, *options):
    Path("src", path).write_text(text)
    git("add", ".")
    git("commit", *options)


def built():
    return {n: c.decode() for w in api.build().wheels for n, c in contents_of(w.path).items()}


def project():
    paths = [Path("jaxwright.toml"), *Path().glob("patches/*"), *Path().glob("jaxwright-locks/*")]
    return {str(path): path.read_bytes() for path in paths}


def listed(*patches):
    for name, text in patches:
        write_if_changed(Path("patches", name), text)
    names = "".join(f'    "patches/{name}",\n' for name, _ in patches)
    Path("jaxwright.toml").write_text(SETTINGS.replace("]", f"{names}]"))


@pytest.fixture(autouse=True)
def releases():
    pinned_releases.pin("1.0", dict.fromkeys(FILES, OLD))
    pinned_releases.pin("2.0", dict.fromkeys(FILES, NEW))
    write_if_changed(Path("patches/first.patch"), change("jax/a.py", 15, "'first'") + TESTS)
    Path("jaxwright.toml").write_text(SETTINGS)


def test_commits_become_patches_and_the_settings_keep_their_comments():
    before = project()
    assert main(["patch", "edit", "src"]) == 0
    assert git("log", "--format=%s").split("\n")[:2] == ["first", "JAX 1.0"]
    assert Path("src/jaxlib/init.py").exists()
    api.patch("save", "src")
    assert project() == before

    commit("jaxlib/c.py", OLD + "mine = 1\n", "-m", "Add mine, é\n\nBecause.")
    assert [path.name for path in api.patch("save", "src")] == [
        "first.patch",
        "0002-add-mine.patch",
    ]
    added = '    "patches/0002-add-mine.patch",\n]'
    assert Path("jaxwright.toml").read_text() == SETTINGS.replace("]", added)
    assert built()["jaxlib/c.py"] == OLD + "mine = 1\n"
    api.patch("edit", "again")
    assert git("log", "-1", "--format=%an %s %b", cwd="again").startswith(
        "Ann Add mine, é Because."
    )


@pytest.mark.parametrize("message", [["--no-edit"], ["-m", "Another subject"]])
def test_an_amended_patch_keeps_its_hunks_for_other_files(message):
    api.patch("edit", "src")
    commit("jax/b.py", OLD + "more = 1\n", "--amend", *message)
    (path,) = api.patch("save", "src")
    assert (path.name == "first.patch") == (message == ["--no-edit"])
    assert TESTS in path.read_text()
    assert "first" in built()["jax/a.py"]


@pytest.mark.parametrize(
    ("disturb", "said"),
    [
        (lambda: Path("src/jax/a.py").write_text(""), "in no commit"),
        (lambda: Path("src/jax/new.py").write_text(""), "in no commit"),
        (lambda: Path("patches/first.patch").write_text(TESTS), "has changed since"),
        (lambda: listed(("other.patch", TESTS)), "has changed since"),
        (lambda: shutil.rmtree("src/.git"), "is not a folder that"),
    ],
)
def test_save_loses_no_work(disturb, said):
    api.patch("edit", "src")
    commit("jax/b.py", "", "-m", "Empty it")
    disturb()
    before = project()
    with pytest.raises(api.UsageError, match=said):
        api.patch("save", "src")
    assert project() == before
    with pytest.raises(api.UsageError, match="exists already"):
        api.patch("edit", "src")


@pytest.mark.parametrize("base", ["1.0", "2.0"])
def test_a_rebase_moves_everything_and_drops_what_upstream_has(base, capsys):
    listed(
        ("had.patch", change("jax/b.py", 30, 0) + TESTS), ("near.patch", change("jax/b.py", 5, -5))
    )
    Path("jaxwright.toml").write_text(Path("jaxwright.toml").read_text().replace("1.0", base))
    assert main(["patch", "rebase", "2.0"]) == 0
    assert "Dropped patches/had.patch, because JAX 2.0 has" in capsys.readouterr().out
    assert tomllib.loads(Path("jaxwright.toml").read_text())["base_version"] == "2.0"
    assert built()["jax/b.py"] == NEW.replace("n5 = 5", "n5 = -5")
    assert TESTS in Path("patches/first.patch").read_text()
    assert Path("jaxwright-locks/jax-2.0.json").exists()
    assert not Path("rebase-2.0").exists()


@pytest.mark.parametrize("base", ["1.0", "2.0"])
def test_conflicts_are_all_named_and_change_nothing_until_they_are_resolved(base):
    listed(("b.patch", change("jax/b.py", 3, "'b'")), ("c.patch", change("jaxlib/c.py", 3, "'c'")))
    Path("jaxwright.toml").write_text(Path("jaxwright.toml").read_text().replace("1.0", base))
    before = project()
    with pytest.raises(api.JaxwrightError, match=r"b\.patch: jax/b\.py\n  c\.patch: jaxlib/c\.py"):
        api.patch("rebase", "2.0")
    for path in ("jax/b.py", "jaxlib/c.py"):
        with pytest.raises(api.JaxwrightError, match=f"at a conflict in {path}"):
            api.patch("save", "rebase-2.0")
        git("add", path, cwd="rebase-2.0")
        with pytest.raises(api.UsageError, match="still has conflict markers"):
            api.patch("save", "rebase-2.0")
        assert project() == before
        Path("rebase-2.0", path).write_text(NEW.replace("'upstream'", "'both'"))
        git("add", path, cwd="rebase-2.0")
    assert len(api.patch("save", "rebase-2.0")) == 3
    assert built()["jaxlib/c.py"] == NEW.replace("'upstream'", "'both'")
    assert Path("jaxwright-locks/jax-2.0.json").exists()


def test_with_no_settings_file_one_is_written():
    Path("jaxwright.toml").unlink()
    api.patch("edit", "src", base_version="1.0")
    commit("jax/a.py", "", "-m", "Empty it")
    api.patch("save", "src")
    expected = {"base_version": "1.0", "patch": ["patches/0001-empty-it.patch"]}
    assert tomllib.loads(Path("jaxwright.toml").read_text()) == expected
