"""The names that users may give to a wheel or a package of their own."""

import keyword
import re
import sys

from packaging.utils import canonicalize_name

from jaxwright.errors import UsageError

_TAKEN = re.compile(
    r"jax|jaxlib|jax_plugins|jax_cache|jax_\w+_(pjrt|plugin)|xla_(cuda|rocm)\w*"
    r"|numpy|scipy|ml_dtypes|opt_einsum|nvidia"
)


def module_of(name: str) -> str:
    """A distribution's name, as its package and its file spell it."""
    return canonicalize_name(name).replace("-", "_")


def installed_name(member: str) -> str:
    """A wheel's member as it is in site-packages, or else under the name of its scheme."""
    return re.sub(r"^[^/]+\.data/(purelib/|platlib/)?", "", member)


def plugin_package(name: str) -> str:
    """The folder in site-packages by which JAX finds a distribution of kernels or a plugin."""
    return f"jax_plugins/{module_of(name)}"


def check_distribution(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9._-]{0,98}[A-Za-z0-9])?", name):
        raise UsageError(
            f"{name!r} is not a valid package name.",
            "Use up to 100 ASCII letters, digits, - and _. Begin with a letter, and do not end "
            "with - or _.",
        )
    _check_is_free(module_of(name))


def check_package(name: str) -> None:
    if not (name.isascii() and name.isidentifier()):
        raise UsageError(f"{name!r} is not a valid package name: it could not be imported.")
    _check_is_free(name)
    if name in sys.stdlib_module_names:
        raise UsageError(f"{name!r} is not a valid package name: Python has a module of that name.")


def _check_is_free(module: str) -> None:
    if keyword.iskeyword(module):
        raise UsageError(f"{module!r} is not a valid package name: it is a Python keyword.")
    if _TAKEN.fullmatch(module):
        raise UsageError(f"{module!r} is not a valid package name: JAX needs it for itself.")
