"""`--budget`: how large each wheel may be."""

import re
from collections.abc import Iterable

from packaging.utils import canonicalize_name

from jaxwright.errors import UsageError

#: Bytes by project. The empty name is for every other.
Budgets = dict[str, int]

_UNITS = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}


def parse_budgets(given: Iterable[str]) -> Budgets:
    budgets = {}
    for text in given:
        match = re.fullmatch(r"(?:([\w.-]+)=)?([0-9]{1,12}(?:\.[0-9]+)?) ?([a-z]*)", text.lower())
        unit = match and (_UNITS.get(match[3] or "mb") or _UNITS.get(f"{match[3]}b"))
        if not (match and unit):
            raise UsageError(f"--budget={text} is not like 200MB or jaxlib=90MB.")
        budgets[str(canonicalize_name(match[1] or ""))] = round(float(match[2]) * unit)
    return budgets


def check_each_is_used(budgets: Budgets, names: Iterable[str]) -> None:
    if unused := budgets.keys() - {"", *map(canonicalize_name, names)}:
        raise UsageError(f"--budget names {min(unused)}, which is none of the wheels.")
