"""Two users in one folder. Only the folder's own permissions decide who can write."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest

from cache_package import FolderStore, entries, entry_files, entry_of, key_of, shipped_module

shipped_module("_ledger")  # Now, since the other user may be unable to read it.

SIZE = len(entries.encode(entry_of(0)))
NOBODY = 65534


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as path:  # pytest's own are closed to other users.
        yield Path(path)


@contextlib.contextmanager
def as_another_user(folder):
    """Without root, the first user's files are given the permissions that others have on them."""
    if os.geteuid():
        modes = {path: path.stat().st_mode & 0o777 for path in folder.iterdir()}
        for path, mode in modes.items():
            path.chmod((mode & 0o7) * 0o111)
        try:
            yield
        finally:
            for path, mode in modes.items():
                with contextlib.suppress(FileNotFoundError):
                    path.chmod(mode)
        return
    os.setegid(NOBODY)
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


def fill(folder, cap, umask):
    previous = os.umask(umask)
    try:
        (folder / "jaxlib-v1/entries").mkdir(parents=True)  # It must never be in the way.
        for name in range(3):
            FolderStore(folder, cap).write(entry_of(name))
    finally:
        os.umask(previous)


@pytest.mark.parametrize("umask", [0o022, 0o077], ids=oct)
@pytest.mark.parametrize("cap", [None, 3 * SIZE])
def test_opening_the_folder_alone_lets_another_user_in(folder, cap, umask):
    fill(folder, cap, umask)
    folder.chmod(0o777)
    store = FolderStore(folder, cap)
    with as_another_user(folder):
        if umask == 0o022:
            assert store.read(key_of(0)) == entry_of(0)
        assert store.read(key_of("new")) is None
        for name in (2, 3, 4):
            store.write(entry_of(name, b"y" * 1000))
            assert store.read(key_of(name)).payload == b"y" * 1000
        assert len(entry_files(folder)) == (3 if cap else 5)
    store.write(entry_of(5))
    assert len(entry_files(folder)) == (3 if cap else 6)


@pytest.mark.parametrize("cap", [None, 3 * SIZE])
def test_a_closed_folder_serves_another_user_and_takes_nothing(folder, cap):
    fill(folder, cap, 0o022)
    folder.chmod(0o555)
    store = FolderStore(folder, cap)
    with as_another_user(folder):
        assert store.read(key_of(0)) == entry_of(0)
        store.write(entry_of(0))  # It is there, so nothing is lost.
        with pytest.raises(PermissionError):
            store.write(entry_of(3))
    assert len(entry_files(folder)) == 3
