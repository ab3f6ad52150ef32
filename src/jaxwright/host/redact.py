"""Keeps credentials out of everything that we print or log."""

import re

_RULES = (
    (re.compile(r"(://)[^/\s]+@"), r"\1****@"),
    (re.compile(r"(://[^/\s]+(?:/[^/\s]+)*?/t/)[^/\s]+"), r"\1****"),  # conda's tokens.
    (re.compile(r"(?i)([?&][\w-]*(?:token|key|secret|signature|password)=)[^&\s'\"]+"), r"\1****"),
    # A header's value may hold spaces, so it runs to a quote or the next option.
    (re.compile(r"(--\w*header[= ]['\"]?[\w-]+=)(?:(?! --)[^'\"\n])+"), r"\1****"),
    (re.compile(r"(?i)(_env[= ]\w*(?:token|key|secret|password)\w*=)[^\s'\"]+"), r"\1****"),
)


def redact(text: str) -> str:
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return text


def without_credentials(url: str) -> str:
    """For a URL that is to be stored. An SSH user is part of the address."""
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)
