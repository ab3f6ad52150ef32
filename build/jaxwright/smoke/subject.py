"""The environment under test, and the way to ask it things."""

import json
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxwright import process
from jaxwright.console import Console
from jaxwright.wheel.identity import Identity
from jaxwright.wheel.kinds import PROJECTS, Kind, Project

PROBE_TIMEOUT = 180

_PROBES = Path(__file__).with_name("probes.py")
_GPU_DEVICES = ("/dev/nvidia0", "/dev/nvidiactl", "/dev/dxg")  # The files that JAX goes by.


class CheckFailed(Exception):
    def __init__(self, detail: str, fix: str = "") -> None:
        super().__init__(detail)
        self.detail = detail
        self.fix = fix


class CheckSkipped(Exception):
    """Its message says why."""


def has_gpu() -> bool:
    return any(Path(device).exists() for device in _GPU_DEVICES)


@dataclass(frozen=True)
class Subject:
    console: Console
    python: Path
    scratch: Path
    wheels: Sequence[Identity]  # Those that we installed, if we did.
    installed: Collection[str]
    device: str

    @property
    def pjrt(self) -> Project | None:
        found = (p for p in reversed(PROJECTS) if p.kind is Kind.PJRT and p.name in self.installed)
        return next(found, None)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def probe(self, name: str, *arguments: str, env: Mapping[str, str] = {}) -> Any:
        """Calls a function of probes.py in a process of its own, and returns what it returns."""
        folder = self.new_folder()
        answer_file = folder / "answer.json"
        settings = {
            "JAX_PLATFORMS": "cpu",
            # None of the user's caches is read or written.
            "JAX_ENABLE_COMPILATION_CACHE": "false",
            "XDG_CACHE_HOME": str(self.scratch / "cache"),
            "CUDA_CACHE_PATH": str(self.scratch / "cache" / "cuda"),
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            **env,
        }
        # Isolated, so that neither PYTHONPATH nor a checkout's jaxlib/ stands in for the wheels.
        command: process.Command = [self.python, "-I", _PROBES, answer_file, name, *arguments]
        result = process.run(self.console, command, cwd=folder, env=settings, timeout=PROBE_TIMEOUT)
        if result.status or not answer_file.exists():
            raise CheckFailed(f"Python {result.ending}\n{result.last_lines(5)}".strip())
        answer = json.loads(answer_file.read_bytes())
        if "error" in answer:
            raise CheckFailed(answer["error"])
        if "skip" in answer:
            raise CheckSkipped(answer["skip"])
        return answer["value"]
