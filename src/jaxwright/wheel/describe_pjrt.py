"""Prints the PJRT API version of a library. It runs as a script, since loading may crash."""

import ctypes
import json
import sys


class _Api(ctypes.Structure):
    """The start of PJRT_Api in pjrt_c_api.h, which no version has changed."""

    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("extension_start", ctypes.c_void_p),
        ("version_struct_size", ctypes.c_size_t),
        ("version_extension_start", ctypes.c_void_p),
        ("major", ctypes.c_int),
        ("minor", ctypes.c_int),
    )


def describe(path: str) -> dict[str, object]:
    """Either `major` and `minor`, or an `error` that continues a sentence about the library."""
    try:
        get_api = ctypes.CDLL(path).GetPjrtApi
    except OSError as error:
        return {"error": f"does not load: {error}"}
    except AttributeError:
        return {"error": "has no GetPjrtApi, so it is not a PJRT plugin"}
    get_api.restype = ctypes.POINTER(_Api)
    api = get_api()
    if not api or api.contents.struct_size < ctypes.sizeof(_Api):
        return {"error": "returns no API from GetPjrtApi"}
    return {"major": api.contents.major, "minor": api.contents.minor}


if __name__ == "__main__":
    print("\n" + json.dumps(describe(sys.argv[1])))
