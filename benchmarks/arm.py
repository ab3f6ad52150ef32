"""Times a cross-compile for aarch64 against the native compile, and an emulated `smoke`.

Each compile is `kernels examples/rms_norm` with a warm Bazel server, after an edit to the header
that both of its sources read. `smoke` runs once on each jaxlib, with every package downloaded.
"""

import itertools
import shutil

from common import Figures, Sandbox, in_turn, main, processor_seconds

ARM, NATIVE = "--target_cpu=aarch64", "--target_cpu=x86_64"


def compiles(sandbox: Sandbox) -> dict[str, float]:
    folder, numbers = sandbox.scratch / "rms_norm", itertools.count()
    shutil.copytree(sandbox.checkout / "examples/rms_norm", folder)

    def build(target: str) -> float:
        with (folder / "shapes.h").open("a") as header:
            # A comment would leave the objects, and so the links, as they were.
            header.write(f"[[gnu::used]] static int edit{next(numbers)} = 1;\n")
        return sandbox.build("kernels", str(folder), target, "--cuda_compute_capabilities=sm_90")

    build(ARM), build(NATIVE)
    return in_turn(lambda: build(ARM), lambda: build(NATIVE), sandbox.repeats)


def smokes(sandbox: Sandbox) -> dict[str, float]:
    def smoke(target: str) -> tuple[float, float]:
        sandbox.build(target, f"--output_path={(folder := target.partition('=')[2])}")
        sandbox.build("smoke", folder, "--only=install.headers")
        before = processor_seconds()
        return sandbox.build("smoke", folder), processor_seconds() - before

    (seconds, used), (baseline, baseline_used) = smoke(ARM), smoke(NATIVE)
    return {
        "seconds": seconds,
        "baseline": baseline,
        "processor seconds": used,
        "baseline's": baseline_used,
        "ratio of processor time": used / baseline_used,
    }


def measure(sandbox: Sandbox) -> Figures:
    return {"cross-compile": compiles(sandbox), "emulated smoke": smokes(sandbox)}


if __name__ == "__main__":
    main(__doc__, measure)
