"""The flags' part of the key.

The compile options already hold what XLA made of the flags that it knows there. This part covers
the rest, such as libtpu's, and lets `explain` name a flag.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ._xla_options import LEFT_OUT

# As XLA reads them: a value may be in quotes, and only double quotes know of backslashes.
_WORD = r"""(?s)(-[\w-]*=)(?:'([^']*)'?|"((?:\\.|[^"\\])*)"?)|\S+"""
_BOOLEANS = {"true": "1", "True": "1", "false": "0", "False": "0"}


def flags_part(
    environment: Mapping[str, str],
    argv: Sequence[str],
    extra_prefixes: Sequence[str] = (),
    ignored: Iterable[str] = (),
) -> dict[str, str]:
    """`ignored` names more flags to leave out, with their dashes."""
    sources = {
        "": _words(_from_file_or_itself(environment.get("XLA_FLAGS", ""))),
        " in LIBTPU_INIT_ARGS": _words(environment.get("LIBTPU_INIT_ARGS", "")),
        " in argv": [word for word in argv if word.startswith(("--xla", *extra_prefixes))],
    }
    ignored = set(ignored)
    found: dict[str, list[str]] = {}
    for source, words in sources.items():
        for word in words:
            name, equals, value = word.partition("=")
            if name in ignored or name.removeprefix("--") in LEFT_OUT:
                continue
            if name.startswith("--xla"):
                value = _BOOLEANS.get(value, value) if equals else "1"
            else:  # Somebody else's flag: we know nothing of its spellings, and it may be secret.
                value = hashlib.sha256(os.fsencode(word)).hexdigest()
            # Repeats keep their order: for some flags the last wins, and for others all count.
            values = found.setdefault(name + source, [])
            if values[-1:] != [value]:
                values.append(value)
    return {name: ", ".join(map(_quoted, values)) for name, values in found.items()}


def _from_file_or_itself(setting: str) -> str:
    if not setting.strip() or setting.lstrip().startswith("-"):
        return setting
    path = Path(setting)
    try:
        # A pipe has been drained by XLA, and opening it again might wait for ever.
        return os.fsdecode(path.read_bytes()) if path.is_file() else ""
    except OSError:
        return setting


def _words(text: str) -> list[str]:
    words = []
    for match in re.finditer(_WORD, text) if text else ():
        name, single, double = match.groups()
        if double is not None:
            single = re.sub(r"\\(.)", r"\1", double, flags=re.DOTALL)
        words.append(name + single if name else match[0])
    return words


def _quoted(value: str) -> str:
    return value if re.fullmatch(r"[\w.+/-]+", value) else repr(value)
