"""Times `bisect` against a loop of `uv run --with jax==V`, over the same 30 releases.

Both start from an empty cache folder, and then run again from the full one. The loop's cache takes
about 12 GB. `boundary` ends when the first bad release is confirmed. `whole` also has the search
for a fix and the swap of packages, but no search for a workaround.
"""

import os
import subprocess
import sys
import time

import common
from common import Figures, Sandbox, processor_seconds

sys.path.insert(0, str(common.REPOSITORY / "src"))

from jaxwright.bisect.releases import Catalogue, interpreter_for
from jaxwright.downloads import uv
from jaxwright.host.abi import Python
from jaxwright.host.context import Context

RELEASES, NEWEST, PYTHON = 30, "0.11.2", Python(12)
SCRIPT = """\
import jax
assert jax.jit(lambda x: x @ x)(jax.numpy.ones(8)) == 8
assert not hasattr(jax, "shard_map")  # It came with 0.6.1.
"""


def measure(sandbox: Sandbox) -> Figures:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # It would slow only the loop.
    (sandbox.scratch / "script.py").write_text(SCRIPT)
    context = Context(cache=sandbox.scratch / "loop")
    versions = [str(r.version) for r in Catalogue.read(context, None).for_python(PYTHON)]
    versions = versions[: versions.index(NEWEST) + 1][-RELEASES:]
    python = interpreter_for(context, [PYTHON], None).executable
    sandbox.build("cache", "--help")  # This sets up our tools, as the loop has its uv already.

    def loop() -> float:
        started, passed = time.perf_counter(), []
        for version in versions:
            options = ("--no-project", f"--python={python}", f"--with=jax=={version}")
            result = uv.run(context, "run", *options, "python", "script.py", cwd=sandbox.scratch)
            passed += [version] * (result.status == 0)
        assert passed[-1] == "0.6.0", passed
        return time.perf_counter() - started

    def search() -> tuple[float, float]:
        command = [sys.executable, str(sandbox.checkout / "build/build.py"), "bisect"]
        command += [f"--good={versions[0]}", f"--bad={NEWEST}", f"--python_version={PYTHON}"]
        command += ["--workaround_seconds=0", "--nightly_index=", "--", "python", "script.py"]
        env = os.environ | {"JAXWRIGHT_CACHE_DIR": str(sandbox.cache)}
        started = time.perf_counter()
        with subprocess.Popen(
            command, cwd=sandbox.scratch, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process:
            lines = {line: time.perf_counter() - started for line in process.stdout or ()}
        assert b"First bad release: 0.6.1\n" in lines, lines
        found = next(at for line, at in lines.items() if line.startswith(b"The last good release"))
        return found, time.perf_counter() - started

    figures = {}
    for name in ("cold", "warm"):
        before = processor_seconds()
        boundary, whole = search()
        between, baseline = processor_seconds(), loop()
        for part, seconds in (("boundary", boundary), ("whole", whole)):
            ratio = seconds / baseline
            figures[f"{part}, {name}"] = {"seconds": seconds, "baseline": baseline, "ratio": ratio}
        # On a busy machine this one is steadier.
        of_processor = (between - before) / (processor_seconds() - between)
        figures[f"whole, {name}"]["ratio of processor time"] = of_processor
    return figures


if __name__ == "__main__":
    common.main(__doc__, measure)
