"""Kernel folders that compile in a moment, for tests of what a compile reads."""

import sys
import zipfile

from harness import run

NAMED = 'targets.value.cpu = "Value"\n'


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def plain_folder(folder, before="", settings="", value="VALUE"):
    """Its one handler is a function that returns `value`. It includes none of XLA's headers."""
    source = f'{before}\nextern "C" int Value() {{ return {value}; }}\n'
    return write(folder, {"a.cc": source, "kernels.toml": NAMED + settings})


def value_in(folder):
    """Returns what the handler in that folder's one wheel returns."""
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("cpu/libkernels.so"))
        library = archive.extract(name, folder.with_name("unpacked"))
    call = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).Value())"
    return int(run(sys.executable, "-ISc", call, library))
