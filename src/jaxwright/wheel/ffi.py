"""The XLA FFI headers that a jaxlib wheel ships."""

from jaxwright.errors import BadWheelError
from jaxwright.wheel.archive import Archive, Member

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
