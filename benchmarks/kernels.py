"""Times a kernel edit against its bare compile, and our compression against zipfile's.

python benchmarks/kernels.py [--repeats N] [--json FILE]
"""

import itertools
import json
import shutil
import time
import zipfile
from pathlib import Path

from common import Figures, Sandbox, in_turn, main, run

PLUGIN = "jax_plugins/xla_cuda12/xla_cuda_plugin.so"
COMPRESS = """\
import sys
from pathlib import Path
from jaxwright.wheel.archive import Member, write_wheel
name, library, spool, output = sys.argv[1], *map(Path, sys.argv[2:])
write_wheel(output, [Member.from_file(name, library, 0o755, spool)], None)
"""


def kernel_edit(sandbox: Sandbox) -> dict[str, float]:
    folder, numbers = sandbox.scratch / "rms_norm", itertools.count()
    shutil.copytree(sandbox.checkout / "examples/rms_norm", folder)
    flags = ("--enable_cuda", f"--kernels={folder}")
    sandbox.build(*flags)
    commands = json.loads((folder / "compile_commands.json").read_bytes())
    (command,) = (entry["arguments"] for entry in commands if entry["file"].endswith(".cc"))
    release = ("-O2", "-DNDEBUG", "-fPIC", "-ffunction-sections", "-fdata-sections")

    def edit() -> float:
        with (folder / "rms_norm.cc").open("a") as source:
            number = next(numbers)  # A comment would leave the object, and so the link, as it was.
            source.write(f'[[gnu::constructor]] void Edit{number}() {{ asm("nop"); }}\n')
        return sandbox.build(*flags)

    def bare_compile() -> float:
        return run(*command, *release, "-o", "/dev/null", cwd=folder)

    return in_turn(edit, bare_compile, sandbox.repeats)


def compression(sandbox: Sandbox) -> dict[str, float]:
    with zipfile.ZipFile(next(sandbox.cache.glob("bases/*/jax_cuda12_pjrt*.whl"))) as base:
        library = Path(base.extract(PLUGIN, sandbox.scratch))
    packed, zipped, spool = (
        sandbox.scratch / name for name in ("packed.zip", "zipped.zip", "spool")
    )
    python = next(sandbox.cache.glob("tools/*/bin/python"))  # As in a build, it has zlib-ng.

    def with_ours() -> float:
        spool.unlink(missing_ok=True)
        arguments = (PLUGIN, library, spool, packed)
        return run(python, "-c", COMPRESS, *arguments, cwd=sandbox.checkout / "src")

    seconds, started = sandbox.median(with_ours), time.perf_counter()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(library, PLUGIN)
    baseline = time.perf_counter() - started
    larger = 100 * (packed.stat().st_size / zipped.stat().st_size - 1)
    return {
        "seconds": seconds,
        "baseline": baseline,
        "ratio": seconds / baseline,
        "% larger": larger,
    }


def measure(sandbox: Sandbox) -> Figures:
    return {"one kernel source": kernel_edit(sandbox), "XLA's GPU plugin": compression(sandbox)}


if __name__ == "__main__":
    main(__doc__, measure)
