"""Small wheels shaped like JAX's. They are written with zipfile, apart from the code under test."""

import base64
import csv
import hashlib
import io
import zipfile
from pathlib import Path

from packaging.version import Version

from jaxwright.wheel.archive import read_wheel
from jaxwright.wheel.distributions import Distribution, Kind
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.splice import splice

LINUX = "manylinux_2_27_x86_64"

VERSION_PY = """\
_version = "{release}"
_release_version: str | None = None
__version__ = _release_version
__version_info__ = tuple(int(i) for i in __version__.split(".") if i.isdigit())
"""


def record_hash(content):
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest())
    return "sha256=" + digest.rstrip(b"=").decode()


def write_zip(path, files, dist_info):
    """`files` maps a name to its content, or to (content, mode). A RECORD is added."""
    path.parent.mkdir(parents=True, exist_ok=True)
    record = io.StringIO()
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in files.items():
            content, mode = value if isinstance(value, tuple) else (value, 0o100644)
            content = content.encode() if isinstance(content, str) else content
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            # Level 1, so that a member which was compressed again would show.
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, 1)
            csv.writer(record).writerow([name, record_hash(content), len(content)])
        entry = zipfile.ZipInfo(f"{dist_info}/RECORD")  # A bare name would be dated now.
        archive.writestr(entry, f"{record.getvalue()}{entry.filename},,\n")
    return path


def base_wheel(folder, name="jaxlib", version="0.10.2", tag=None, files=()):
    project = Distribution.named(name)
    tag = tag or ("py3-none-" if project.kind is Kind.PJRT else "cp311-cp311-") + LINUX
    info = f"{project.stem}-{version}.dist-info"
    requirements = ["numpy>=2", 'nvidia-cublas>=13; extra == "with-cuda"']
    if project.kind is Kind.KERNELS:
        requirements.append(f"jax-cuda{project.cuda_major}-pjrt=={version}")
    contents = {
        f"{project.package}/__init__.py": "# the base's own\n",
        f"{project.package}/version.py": VERSION_PY.format(release=Version(version).base_version),
        **dict.fromkeys(project.essentials[2:], "a library"),
        f"{project.package}/native.so": (bytes(range(256)) * 400, 0o100755),
        f"{info}/METADATA": (
            f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\nProvides-Extra: with-cuda\n"
            + "".join(f"Requires-Dist: {line}\n" for line in requirements)
            + "\nVersion: this line is the description\n"
        ),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
        f"{info}/licenses/LICENSE.txt": "the base's licence",
        f"{info}/entry_points.txt": "[console_scripts]\nTool = base:main\n",
        **dict(files),
    }
    contents = {name: content for name, content in contents.items() if content is not None}
    return write_zip(Path(folder, f"{project.stem}-{version}-{tag}.whl"), contents, info)


def jax_wheel(folder, version="0.10.2", files=()):
    info = f"jax-{version}.dist-info"
    contents = {
        "jax/__init__.py": "",
        "jax/version.py": VERSION_PY.format(release=version),
        f"{info}/METADATA": (
            f"Metadata-Version: 2.4\nName: jax\nVersion: {version}\nRequires-Python: >=3.11\n"
            f"Requires-Dist: jaxlib<={version},>=0.10.1\n"
        ),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        **dict(files),
    }
    return write_zip(Path(folder, f"jax-{version}-py3-none-any.whl"), contents, info)


def layered(base, folder, layer_files=None, **options):
    """Splices a thin layer onto the wheel at `base`."""
    identity = WheelInfo.of(base)
    package = identity.project.package
    files = layer_files or {f"{package}/ours.py": "x = 1\n"}
    if identity.project.kind is Kind.PJRT:
        files = {f"{package}/__init__.py": "# ours\n", **files}
    files["layer-0.dist-info/entry_points.txt"] = "[jax_plugins]\nours = ours\n"
    layer = write_zip(Path(folder, "layer.zip"), files, "layer-0.dist-info")
    return splice(identity.project, identity, read_wheel(layer), Path(folder), **options)


def contents_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def info_of(wheel, name):
    with zipfile.ZipFile(wheel) as archive:
        (found,) = (n for n in archive.namelist() if n.endswith(f".dist-info/{name}"))
        return archive.read(found).decode()
