import pytest

from fake_wheels import base_wheel
from jaxwright.cli import main
from jaxwright.errors import BadWheelError, UsageError
from jaxwright.host.context import Context
from jaxwright.pipeline import editable, tree
from jaxwright.release import pages
from jaxwright.wheel.archive import Member
from jaxwright.wheel.info import WheelInfo


@pytest.fixture
def unpack(tmp_path):
    def run(files):
        files = {f"jaxlib/{name}": text for name, text in files.items()}
        editable.unpack(
            Context(), WheelInfo.of(base_wheel(tmp_path, files=files)), tmp_path / "out"
        )
        folder = tmp_path / "out/jaxlib/jaxlib"
        return {path.name: path.read_text() for path in folder.glob("?.py*")}

    return run


def test_edits_in_an_editable_folder_are_never_lost(unpack, tmp_path):
    unpack(dict.fromkeys(["a.py", "b.py", "c.py", "d.py"], "built"))
    for name in ("a.py", "b.py", "c.py", "e.py"):
        (tmp_path / "out/jaxlib/jaxlib" / name).write_text("mine")
    expected = {
        "a.py": "mine",
        "b.py": "new",
        "b.py.edited": "mine",
        "c.py": "mine",
        "e.py": "mine",
    }
    for _ in range(2):
        assert unpack({"a.py": "built", "b.py": "new"}) == expected


def test_somebody_elses_folder_is_refused(unpack, tmp_path):
    (tmp_path / "out/jaxlib/src").mkdir(parents=True)
    with pytest.raises(UsageError, match="was not made by jaxwright"):
        unpack({})


def test_a_folder_that_another_python_uses_is_refused(unpack, tmp_path, capsys):
    unpack({})
    arguments = ["--editable", "--output_path=out", "--dry_run", "--base_version=0.10.2"]
    assert main([*arguments, "--python_version=3.11"]) == 0
    assert main([*arguments, "--python_version=3.12"]) == 2
    assert "is for Python 3.11, and a build for 3.12 would break" in capsys.readouterr().err


def test_a_new_base_version_needs_a_new_install(unpack, tmp_path, capsys):
    unpack({})
    assert "again" not in capsys.readouterr().err
    editable.unpack(
        Context(), WheelInfo.of(base_wheel(tmp_path, version="0.11.2")), tmp_path / "out"
    )
    assert "was 0.10.2 until now. Install it again" in capsys.readouterr().err


def test_a_failure_while_unpacking_changes_nothing(tmp_path):
    (tmp_path / "old.py").write_text("old")
    damaged = Member("b.py", 0o644, "", 1, 0, 0, 1, b"x")
    with pytest.raises(BadWheelError):
        tree.update(tmp_path, [Member.from_bytes("old.py", b"new"), damaged], [])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.py": "old"}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--install", "found no active environment"),
        ("--install=.", "is not an environment"),
        ("--editable --smoke", "contradict each other"),
        ("--target_cpu=windows --strip", "--strip works for Linux x86-64 and Linux aarch64 only"),
        ("--target_cpu=aarch64 --target_cpu_features=native", "JAX itself for Linux aarch64"),
        ("--target_cpu=windows --enable_cuda", "no jax-cuda12-pjrt wheel for Windows"),
        ("--target_cpu=darwin_x86_64", "no jaxlib wheel for macOS x86-64"),
        ("release --editable", "does not take --editable"),
        ("release --cuda_major_version=12,11", "is not 12 or 13"),
        ("release --python_version=3.12,3.9", "no base for Python 3.9"),
        ("release --nosmoke --device=gpu", "--device=gpu cannot be met"),
        ("release --target_cpu=aarch64 --device=gpu", "--device=gpu cannot be met"),
        ("release --budget=numpy=1", "none of the wheels"),
    ],
)
def test_a_wrong_request_starts_nothing(monkeypatch, capsys, tmp_path, arguments, expected):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    assert main(arguments.split()) == 2
    assert expected in capsys.readouterr().err
    assert not (tmp_path / "dist").exists()


def test_text_stays_text_in_markdown():
    assert pages.escape("a|b\n<i>[x](y)`") == r"a\|b \<i\>\[x\](y)\`"
