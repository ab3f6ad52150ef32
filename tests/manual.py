"""What the README and docs show."""

import os
import re
import shlex
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (REPOSITORY / page).read_text())


def session(page):
    """The words of each command in the page's console blocks, and the lines shown under it."""
    steps = (step for block in blocks(page, "console") for step in re.split(r"(?m)^\$ ", block)[1:])
    return [(shlex.split(command), shown) for command, *shown in map(str.splitlines, steps)]


def commands(page):
    """The arguments of each jaxwright command that stands on a line of its own."""
    program = r"python build/build\.py|jaxwright(?= +-| +\w+ +[-~.A-Z]| audit )"
    pattern = rf"(?m)^(?:    |\$ |cd \w+ && )?(?:{program})(.*)"
    text = (REPOSITORY / page).read_text()
    return [shlex.split(line, comments=True) for line in re.findall(pattern, text)]


def _pattern(line):
    """What a shown line matches. Paths and words with digits differ between runs."""
    pieces = re.split(r"(\S*/\S*|\S*\d\S*|\.\.\.|\s+)", line.strip())
    wild = {True: r"\s+", False: r".+?"}
    return "".join(wild[p.isspace()] if n % 2 else re.escape(p) for n, p in enumerate(pieces))


def follow(page, folder, jaxwright, env=()):
    """Do all that a guide shows, in one shell, and check each line of output that it shows.

    A block that starts with a file's name is saved as that file. Blocks that are only indented, and
    `text` blocks, are not run. `jaxwright` is the command to run under that name.
    """
    (programs := folder / ".bin").mkdir()
    (programs / "jaxwright").write_text(f'#!/bin/sh\nexec {shlex.join(jaxwright)} "$@"\n')
    (programs / "jaxwright").chmod(0o755)
    script, shown = [], []
    for language, text in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (REPOSITORY / page).read_text()):
        if language == "sh":
            script.append(text)
        elif language == "console":
            for command, output in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", text):
                log = shlex.quote(str(programs / f"{len(shown)}.txt"))
                fails = bool(re.search("(?m)^(error:|fail )", output))
                script.append(f"status=0; {{ {command}; }} > {log} 2>&1 || status=$?; cat {log}")
                script.append(f"test $status {'!=' if fails else '='} 0")
                shown.append(output)
        elif name := re.match(r"# (\S+\.\w+)\n", text):
            script.append(f"printf %s {shlex.quote(text)} > {name[1]}")
    user = {"NAME": "A User", "EMAIL": "user@example.invalid"}
    env = {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in user.items()} | {
        **os.environ,
        **dict(env),
    }
    env["PATH"] = f"{programs}:{env['PATH']}"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    result = subprocess.run(["bash", "-ec", "\n".join(script)], cwd=folder, env=env, **options)
    assert result.returncode == 0, result.stdout[-4000:]
    assert shown
    for number, output in enumerate(shown):
        printed = (programs / f"{number}.txt").read_text()
        for line in output.splitlines():
            if line.strip() not in ("", "..."):
                assert re.search(_pattern(line), printed), f"{line!r} is not in:\n{printed}"
