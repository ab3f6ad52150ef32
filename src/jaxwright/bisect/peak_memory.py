"""Runs a command, prints the peak memory of its largest process, and ends as the command did.

Linux counts the parent's peak as a new process's too. So the parent has to be this small program,
and not whichever one called jaxwright.
"""

import os
import resource
import signal
import subprocess
import sys


def main() -> int:
    try:
        status = subprocess.call(sys.argv[1:])
    except OSError as error:
        sys.exit(f"{sys.argv[1]} cannot be started: {error.strerror}.")
    unit = 1 if sys.platform == "darwin" else 1024
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e6
    print(f"\njaxwright: peak memory {megabytes} MB", flush=True)
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status


if __name__ == "__main__":
    sys.exit(main())
