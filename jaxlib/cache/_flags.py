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
        # One source, as in JAX. What XLA takes from its variable shows in the compile options.
        "": [
            *_words(_from_file_or_itself(environment.get("XLA_FLAGS", ""))),
            *(word for word in argv if word.startswith(("--xla", *extra_prefixes))),
        ],
        # Apart, since nothing else shows that a flag has moved to where libtpu reads it.
        " in LIBTPU_INIT_ARGS": _words(environment.get("LIBTPU_INIT_ARGS", "")),
    }
    ignored = set(ignored)
    found: dict[str, list[str]] = {}
    for source, words in sources.items():
        given = {_with_two_dashes(word.partition("=")[0]) for word in words}
        for word in words:
            name, equals, value = word.partition("=")
            is_for_xla = name.startswith("--xla")
            # To Abseil, -x and --nox are spellings of --x, so their order among those counts.
            name = _with_two_dashes(name)
            positive = name if equals else re.sub("^--no", "--", name)
            if positive.startswith("--xla") or positive in given:
                name = positive
            if name in ignored or name.removeprefix("--") in LEFT_OUT:
                continue
            if is_for_xla:
                value = _BOOLEANS.get(value, value) if equals else "1"
            else:  # Somebody else reads it: we know nothing of its values, which may be secret.
                value = hashlib.sha256(os.fsencode(word)).hexdigest()
            # Repeats keep their order: for some flags the last wins, and for others all count.
            values = found.setdefault(name + source, [])
            if values[-1:] != [value]:
                values.append(value)
    return {name: ", ".join(map(_quoted, values)) for name, values in found.items()}


def _with_two_dashes(name: str) -> str:
    return re.sub("^--?", "--", name)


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
