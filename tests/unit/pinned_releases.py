"""Small JAX releases that are pinned, and in the cache folder, so that nothing is downloaded."""

from pathlib import Path

from fake_wheels import base_wheel, jax_wheel
from jaxwright.downloads.locks import LockedWheel, ReleaseLock
from jaxwright.host.files import sha256_of, write_if_changed


def pin(version, files, names=("jaxlib",)):
    """`files` are by installed path."""
    own = {name: text for name, text in files.items() if name.startswith("jax/")}
    wheels = [jax_wheel("made", version, own)]
    for name in names:
        folder = name.replace("-", "_").replace("jax_cuda12_pjrt", "jax_plugins/xla_cuda12")
        own = {path: text for path, text in files.items() if path.startswith(f"{folder}/")}
        tag = "py3-none-manylinux_2_27_x86_64"
        wheels.append(base_wheel("made", name, version, tag, {**own, f"{folder}/native.so": None}))
    for wheel in wheels:
        write_if_changed(Path("cache/bases", sha256_of(wheel)[:16], wheel.name), wheel.read_bytes())
    lock = ReleaseLock(version, "", "", tuple(LockedWheel(w.name, sha256_of(w)) for w in wheels))
    write_if_changed(Path("cache/locks", lock.file_name), lock.dumps())
