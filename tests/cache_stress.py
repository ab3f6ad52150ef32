"""Processes that read, write and evict in one folder, while they are killed at random.

    python tests/cache_stress.py FOLDER KILLS [named]

`named` does without unnamed files, as on NFS or macOS.
It prints JSON. It is a program of its own because it forks, which pytest's process should not.
"""

import hashlib
import json
import mmap
import os
import random
import signal
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))

from cache_package import FolderStore, entry_of, key_of

WORKERS, KEYS, CAP = 8, 400, 4_000_000
HITS, WRITES, WRONG, ERRORS = range(4)


def payload_of(name):
    return hashlib.sha256(bytes(name)).digest() * (100 + name * 7 % 1200)


def work(folder, seed, counts):
    store, chance = FolderStore(folder, CAP), random.Random(seed)
    while True:
        name = chance.randrange(KEYS)
        try:
            found = store.read(key_of(name))
            if found:
                counts[HITS if found.payload == payload_of(name) else WRONG] += 1
            if not found or chance.random() < 0.2:
                store.write(entry_of(name, payload_of(name)))
                counts[WRITES] += 1
        except Exception as error:  # A torn read would be one.
            print(repr(error), file=sys.stderr)
            counts[ERRORS] += 1


def size_of(folder):
    return sum(found.stat().st_size for found in os.scandir(folder))


def lone_entries(folder):
    """JAX 0.10 fails every capped write while there is one."""
    files = set(os.listdir(folder))  # noqa: PTH208
    return sum(f"{name[:-6]}-atime" not in files for name in files if name.endswith("-cache"))


def stress(folder, kills):
    counts, chance = memoryview(mmap.mmap(-1, WORKERS * 4 * 8)).cast("q"), random.Random(0)

    def start(slot):
        seed = chance.random()
        if (pid := os.fork()) == 0:
            try:
                signal.alarm(300)  # Should the parent be killed.
                work(folder, seed, counts[4 * slot : 4 * slot + 4])
            finally:
                os._exit(1)
        return pid

    def stop(pid):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)

    folder.mkdir(exist_ok=True)
    pids, sizes, lone = [start(slot) for slot in range(WORKERS)], [], 0
    try:
        for _ in range(kills):
            time.sleep(chance.random() / 50)
            for pid in pids:  # A walk of a changing folder would count evicted and new alike.
                os.kill(pid, signal.SIGSTOP)
            for pid in pids:
                os.waitpid(pid, os.WUNTRACED)
            sizes.append(size_of(folder))
            lone += lone_entries(folder)
            stop(pids[slot := chance.randrange(WORKERS)])
            pids[slot] = start(slot)
            for pid in pids:
                os.kill(pid, signal.SIGCONT)
    finally:
        for pid in pids:
            stop(pid)
    sizes.append(size_of(folder))  # The writers went on after the last sample.
    totals = {n: sum(counts[i::4]) for i, n in enumerate(["hits", "writes", "wrong", "errors"])}
    return totals | {
        "entries_without_atime": lone,
        "peak_of_cap": max(sizes) / CAP,
        "final_of_cap": sizes[-1] / CAP,
    }


if __name__ == "__main__":
    if sys.argv[3:] == ["named"]:
        del os.O_TMPFILE
    print(json.dumps(stress(Path(sys.argv[1]), int(sys.argv[2]))))
