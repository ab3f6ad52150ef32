"""Prints what an interpreter is. It is run as a script, by any Python 3."""

import os
import resource
import site
import sys

_MARKER = os.__file__.rpartition("/")[0] + "/EXTERNALLY-MANAGED"
_LIMITS = ("AS", "CPU", "DATA", "FSIZE", "NOFILE", "NPROC")

if __name__ == "__main__":
    limits = {name: resource.getrlimit(getattr(resource, "RLIMIT_" + name)) for name in _LIMITS}
    described = {
        "python_version": "{}.{}.{}".format(*sys.version_info),
        "search_path": [folder for folder in sys.path if folder != __file__.rpartition("/")[0]],
        "prefix": sys.prefix,
        "user_site": site.USER_SITE if site.ENABLE_USER_SITE else None,
        "is_externally_managed": sys.prefix == sys.base_prefix and os.access(_MARKER, os.F_OK),
        "limits": {name: v for name, v in limits.items() if v[0] != resource.RLIM_INFINITY},
    }
    print("\n" + ascii(described))
