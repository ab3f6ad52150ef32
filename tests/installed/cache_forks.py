"""Runs under JAX: imports it once, and then forks for each program, since the import is the cost.

Each request is a line of JSON on stdin, and the answer is the program's exit status. A child is as
fresh as a new process but for addresses and hash seeds: no backend or plugin has started.
"""

import atexit
import json
import os
import signal
import sys
import traceback

import jax


def run(code, argv, env, cwd, stdout, stderr):
    signal.alarm(120)
    for descriptor, path in (1, stdout), (2, stderr):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[:] = ["-c", *argv]
    defaults = jax.config.values
    for name, text in env.items():  # JAX read its settings at import.
        if (setting := name.lower()) in defaults:
            is_number = isinstance(defaults[setting], int | float)
            jax.config.update(setting, type(defaults[setting])(int(text)) if is_number else text)
    exec(compile(code, "<string>", "exec"), {"__name__": "__main__"})


for line in sys.stdin:
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    status = 1
    try:
        run(**json.loads(line))
        status = 0
    except Exception:
        traceback.print_exc()
    finally:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        os._exit(status)
