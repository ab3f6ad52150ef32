"""Parts of toolchains, from a channel folder, through the real worker."""

import dataclasses
import io
import json
import zipfile

import pytest

from jaxwright.downloads import conda
from jaxwright.downloads.conda_locks import CondaLock, CondaPackage
from jaxwright.downloads.conda_parts import FOR_BAZEL
from jaxwright.downloads.conda_unpacking import tarfile
from jaxwright.errors import JaxwrightError
from jaxwright.host.context import Context
from jaxwright.host.files import sha256_of

pytestmark = pytest.mark.processes

PLACEHOLDER = "/build" + "/placeholder" * 20
FILES = {"bin/gcc": f"prefix={PLACEHOLDER}", "bin/nvlink": f"{PLACEHOLDER}/lib"}


def tar(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:zst") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(text, tuple):  # A link's kind and target.
                (member.type, member.linkname), text = text, ""
            member.size, member.uid, member.mode = len(text), 4321, 0o4777
            archive.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


def toolchain(tmp_path, files):
    (path := tmp_path / "offline/conda-forge/noarch/gcc-1-0.conda").parent.mkdir(parents=True)
    paths = [{"_path": name, "prefix_placeholder": PLACEHOLDER} for name in files]
    with zipfile.ZipFile(path, "w") as package:
        package.writestr("pkg-gcc.tar.zst", tar(files))
        package.writestr("info-gcc.tar.zst", tar({"info/paths.json": json.dumps({"paths": paths})}))
    lock = CondaLock("gcc", "1", ("gcc",), (CondaPackage(path.name, sha256_of(path), "noarch", 1),))
    return Context(cache=tmp_path / "cache", offline=tmp_path / "offline"), lock


def test_the_whole_is_added_to_a_part_that_a_build_may_be_using(tmp_path):
    context, lock = toolchain(tmp_path, FILES)
    prefix = conda.prefix_of(context, lock)
    conda.install(context, lock, FOR_BAZEL)
    assert [path.name for path in prefix.glob("*/*")] == ["gcc"]
    assert (conda.is_ready(context, lock, FOR_BAZEL), conda.is_ready(context, lock)) == (
        True,
        False,
    )
    before = (prefix / "bin/gcc").stat()
    assert before.st_uid == tmp_path.stat().st_uid

    conda.install(context, lock)
    assert (prefix / "bin/gcc").stat().st_ctime_ns == before.st_ctime_ns
    assert (prefix / "bin/gcc").read_text() == f"prefix={prefix}"
    assert (prefix / "bin/nvlink").read_text() == f"{prefix}/lib"
    (prefix / "bin/gcc").unlink()
    assert not conda.is_ready(context, lock, FOR_BAZEL)


def test_half_a_file_from_a_killed_run_is_not_kept(tmp_path):
    context, lock = toolchain(tmp_path, FILES)
    prefix = conda.prefix_of(context, lock)
    conda.install(context, lock, FOR_BAZEL)
    (prefix / ".adding").touch()
    (prefix / "bin/nvlink").write_text("half")
    conda.install(context, lock)
    assert (prefix / "bin/nvlink").read_text() == f"{prefix}/lib"


def test_links_and_modes(tmp_path):
    links = {"bin/cc": (tarfile.SYMTYPE, "gcc"), "bin/g++": (tarfile.LNKTYPE, "bin/gcc")}
    context, lock = toolchain(tmp_path, FILES | links | {"bin/x": (tarfile.LNKTYPE, "bin/nvlink")})
    conda.install(context, lock, FOR_BAZEL)
    prefix = conda.prefix_of(context, lock)
    found = {path.name: path.read_text() for path in prefix.glob("bin/*")}
    assert found == dict.fromkeys(["gcc", "cc", "g++"], f"prefix={prefix}")
    assert (prefix / "bin/cc").is_symlink()
    assert (prefix / "bin/g++").stat().st_mode & 0o7777 == 0o755


def test_a_package_that_a_part_does_not_use_is_not_fetched(tmp_path):
    context, lock = toolchain(tmp_path, FILES)
    absent = CondaPackage("tzdata-1-0.conda", "0" * 64, "noarch", 1)
    lock = dataclasses.replace(lock, packages=(*lock.packages, absent))
    conda.install(context, lock, FOR_BAZEL)
    with pytest.raises(JaxwrightError):
        conda.install(context, lock)
    assert conda.is_ready(context, lock, FOR_BAZEL)


@pytest.mark.parametrize(
    "files",
    [
        {"../mine.txt": "theirs"},
        {"up": (tarfile.SYMTYPE, ".."), "up/mine.txt": "theirs"},
        {"bin/gcc": (tarfile.LNKTYPE, "../mine.txt")},
    ],
)
def test_no_member_leaves_the_prefix(tmp_path, files):
    context, lock = toolchain(tmp_path, files)
    (mine := context.cache / "toolchains/mine.txt").parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(JaxwrightError):
        conda.install(context, lock)
    assert mine.read_text() == "mine"
