"""What this machine, or the container that we are in, has to compile with."""

import contextlib
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from jaxwright.frozen import frozen

GB = 1 << 30

# Allowances and not measurements: a few of XLA's and LLVM's files take far more than the rest.
_SERVER_MEMORY = 2 * GB
_JOB_MEMORY = 2 * GB


@frozen
class Resources:
    cpus: int
    memory: int

    @classmethod
    def read(cls, root: Path = Path("/")) -> "Resources":
        cpus = [len(os.sched_getaffinity(0))]
        memory = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
        for folder in _control_groups(root):
            memory += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
            quota = _numbers(folder / "cpu.max") or (
                _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
            )
            if len(quota) == 2:  # With no limit, the first is "max" or -1.
                cpus.append(math.ceil(quota[0] / quota[1]))
        return cls(min(cpus), min(memory))

    @property
    def jobs(self) -> int:
        return max(1, min(self.cpus, (self.memory - _SERVER_MEMORY) // _JOB_MEMORY))


def cpu_features() -> str:
    first_cpu = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    return "\n".join(re.findall(r"(?m)^(?:model name|flags)\s*:.*", first_cpu))


def file_system_of(path: Path, mounts: Path = Path("/proc/self/mounts")) -> str:
    found = {Path("/"): "unknown"}
    with contextlib.suppress(OSError):
        for line in os.fsdecode(mounts.read_bytes()).splitlines():
            _, mount_point, kind, *_ = line.split(" ")
            found[Path(re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), mount_point))] = kind
    real = path.resolve()
    return next(found[folder] for folder in (real, *real.parents) if folder in found)


def _control_groups(root: Path) -> Iterator[Path]:
    """Ours and all above it, in cgroup v2 or v1. The tightest limit among them holds."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / p for p in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    try:
        return [int(word) for word in path.read_text().split() if word.isdigit()]
    except OSError:
        return []
