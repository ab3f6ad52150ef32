"""The XLA FFI headers that a jaxlib wheel ships."""

import re
from pathlib import Path

from packaging.version import Version

from jaxwright.errors import BadWheelError
from jaxwright.wheel.archive import Archive, Member

#: The oldest release whose headers we build with unless we are told otherwise.
OLDEST_JAXLIB = Version("0.6.0")
#: By the API's minor version, for a project that has its own copy. 1 is older than all we serve.
FIRST_JAXLIB_WITH = {
    2: Version("0.8.1"),
    3: Version("0.9.1"),
    4: Version("0.11.1"),
    5: Version("0.12.0"),
}

_INCLUDE = "jaxlib/include/"


def headers_in(jaxlib: Archive) -> dict[str, Member]:
    """By the name that includes each."""
    if f"{_INCLUDE}xla/ffi/api/ffi.h" not in jaxlib.members:
        raise BadWheelError(f"The base of jaxlib has no XLA FFI headers under {_INCLUDE}.")
    return {
        name.removeprefix(_INCLUDE): member
        for name, member in jaxlib.members.items()
        if name.startswith(_INCLUDE)
    }


def api_in(c_api_h: bytes) -> int | None:
    """The minor version of the FFI API, if that is XLA's header."""
    match = re.search(rb"#define XLA_FFI_API_MINOR (\d+)", c_api_h)
    return int(match[1]) if match else None


def is_copy_of_header(path: Path) -> bool:
    """Whether the file is some release's copy of one of the three that hold the API."""
    guard = rb"#define XLA_FFI_API_(API|C_API|FFI)_H_"
    return path.name in ("api.h", "c_api.h", "ffi.h") and bool(re.search(guard, path.read_bytes()))
