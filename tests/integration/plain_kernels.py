"""Kernel folders that compile in a moment, for tests of what a compile reads."""

import sys
import zipfile

from harness import run
from tiny_projects import write

NAMED = 'targets.value.cpu = "Value"\n'


def plain_folder(folder, before="", settings="", value="VALUE"):
    """Its one handler is a function that returns `value`. It includes none of XLA's headers."""
    source = f'{before}\nextern "C" int Value() {{ return {value}; }}\n'
    return write(folder, {"a.cc": source, "kernels.toml": NAMED + settings})


def quick(name, value=1, before=""):
    """Has the symbols of a handler, without the header that takes seconds to compile."""
    body = f"static volatile int handler;\nreturn handler + {value};"
    return f'// XLA_FFI_DEFINE_HANDLER_SYMBOL\n{before}\nextern "C" int {name}() {{ {body} }}\n'


def stopped_in_gdb(test_tools, wheel, line, folder):
    """Returns what gdb shows at that line of a call to Value, in the wheel's one library."""
    with zipfile.ZipFile(wheel) as archive:
        (library,) = (archive.extract(n, folder) for n in archive.namelist() if n.endswith(".so"))
    steps = ("set debuginfod enabled off", "set breakpoint pending on", f"break {line}", "run")
    commands = [word for step in (*steps, "info locals", "list") for word in ("-ex", step)]
    program = (sys.executable, "-ISc", f"import ctypes; ctypes.CDLL({library!r}).Value()")
    return run(test_tools / "bin/gdb", "-nx", "-batch", *commands, "--args", *program, cwd="/")


def value_in(folder):
    """Returns what the handler in that folder's one wheel returns."""
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("cpu/libkernels.so"))
        library = archive.extract(name, folder.with_name("unpacked"))
    call = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).Value())"
    return int(run(sys.executable, "-ISc", call, library))
