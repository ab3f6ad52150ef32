"""What the README and docs show."""

import re
import shlex
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (REPOSITORY / page).read_text())


def session(page):
    """The words of each command in the page's console blocks, and the lines shown under it."""
    steps = (step for block in blocks(page, "console") for step in re.split(r"(?m)^\$ ", block)[1:])
    return [(shlex.split(command), shown) for command, *shown in map(str.splitlines, steps)]


def commands(page):
    """The arguments of each jaxwright command that stands on a line of its own."""
    pattern = (
        r"(?m)^(?:    |cd \w+ && )?(?:python build/build\.py|jaxwright(?= +-| +\w+ +[-~.A-Z]))(.*)"
    )
    text = (REPOSITORY / page).read_text()
    return [shlex.split(line, comments=True) for line in re.findall(pattern, text)]
