"""Official wheels less their large libraries, for tests in which size is not the point.

jaxlib keeps its FFI headers, so kernels compile to the same objects as with the real one.
"""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

from harness import PROJECTS, RELEASE, official
from jaxwright.host.files import sha256_of
from jaxwright.wheel.archive import read_wheel, write_wheel

OUR_ABI = f"cp3{sys.version_info.minor}"
_KEPT = re.compile(r"\.dist-info/|^jaxlib/include/|^jaxlib/[^/]*\.py$|^jax_.*\.py$|/_prng\.so$")
# The rest of NVIDIA's libraries come to 3 GB.
_LARGE_REQUIREMENTS = re.compile(r"Requires-Dist: nvidia-(?!cuda-runtime).*\n")


def write(folder, pjrt_library, abi=OUR_ABI, cuda_major=12):
    """Writes a set of three. Its build number makes pip prefer it to the index's."""

    def renamed(text):
        return text.replace("cuda12", f"cuda{cuda_major}").replace(OUR_ABI, abi)

    folder.mkdir(exist_ok=True)
    for name in PROJECTS:
        wheel, members = read_wheel(official(name)), []
        for member in wheel.members.values():
            if member.name.endswith("/xla_cuda_plugin.so"):
                member = member.from_bytes(member.name, pjrt_library.read_bytes(), member.mode)
            elif not _KEPT.search(member.name):
                continue
            elif re.search(r"/(METADATA|WHEEL|entry_points\.txt)$", member.name):
                member = member.with_text(_LARGE_REQUIREMENTS.sub("", renamed(member.text())))
            members.append(replace(member, name=renamed(member.name)))
        file_name = renamed(wheel.path.name).replace(f"-{RELEASE}-", f"-{RELEASE}-1-")
        write_wheel(folder / file_name, members, renamed(wheel.dist_info))
    return folder


def pin(checkout, folder):
    """Makes them the checkout's release. Returns the variables with which pip finds them."""
    path = checkout.root / f"src/jaxwright/locks/jax-{RELEASE}.json"
    wheels = {wheel.name: sha256_of(wheel) for wheel in Path(folder).glob("*.whl")}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"wheels": wheels}))
    return {"PIP_FIND_LINKS": folder.as_uri()}
