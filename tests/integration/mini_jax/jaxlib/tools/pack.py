"""pack.py OFFICIAL_WHEEL OUTPUT [FILE INSTALLED_PATH] ..."""

import re
import sys
from dataclasses import replace
from pathlib import Path

from jaxwright.wheel.archive import Member, read_wheel, write_wheel

official, output, *pairs = sys.argv[1:]
wheel = read_wheel(Path(official))
old = wheel.dist_info.removesuffix(".dist-info").split("-")[1]
project, version = Path(output).name.split("-")[:2]
release = re.match(r"[\d.]*\d", version)[0]
dist_info = f"{project}-{version}.dist-info"

members = {}
for name, member in wheel.members.items():
    name = name.replace(wheel.dist_info, dist_info)
    members[name] = replace(member, name=name)
    if name.endswith(("/METADATA", "/version.py")):
        text = re.sub(r"(?m)^_git_hash.*", "_git_hash = None", member.text())
        # As on JAX's main branch, the last release's jaxlib is still accepted.
        text = re.sub(f"(?<!>=){re.escape(old)}", release, text)
        text = text.replace(f"\nVersion: {release}", f"\nVersion: {version}")
        text = re.sub(r"(?m)^_release_version.*", f"_release_version = '{version}'", text)
        members[name] = Member.from_bytes(name, text.encode())
for file, name in zip(pairs[::2], pairs[1::2], strict=True):
    members[name] = Member.from_bytes(name, Path(file).read_bytes())
write_wheel(Path(output), members.values(), dist_info)
