"""Makes patches as people do: with Git and diff, from files."""

import difflib
import subprocess


def unified(path, before, after):
    sides = before.splitlines(keepends=True), after.splitlines(keepends=True)
    return "".join(difflib.unified_diff(*sides, f"a/{path}", f"b/{path}"))


def appending(path, before, line):
    return unified(path, before, f"{before}{line}\n")


def output_of(*command, cwd):
    """diff's status is 1 when it has something to say."""
    result = subprocess.run(command, cwd=cwd, capture_output=True)
    assert result.stdout, result.stderr
    return result.stdout
