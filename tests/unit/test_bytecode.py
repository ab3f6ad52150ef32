import os
import py_compile
import shutil
from pathlib import Path

from jaxwright import scratch
from jaxwright.host.context import Context
from jaxwright.scratch import bytecode, kept_folder


def test_bytecode_reaches_the_next_environment_only_for_the_same_files(tmp_path):
    context, wheel = Context(cache=tmp_path / "cache"), tmp_path / "unpacked"
    for name, text in {"a/m.py": "", "a-1.dist-info/METADATA": ""}.items():
        (wheel / name).parent.mkdir(parents=True)
        (wheel / name).write_text(text)
    (wheel / "a-1.dist-info/RECORD").write_text("a/m.py,sha256=one,0\n")

    def installed(folder):
        site = folder / "env/lib/python3/site-packages"
        shutil.copytree(wheel, site, copy_function=os.link)
        bytecode.restore(site, lambda name: kept_folder(context, name))
        return site

    with scratch.folder(context) as folder:
        compiled = Path(py_compile.compile(installed(folder) / "a/m.py")).name
    assert (installed(tmp_path / "second") / "a/__pycache__" / compiled).is_file()
    (wheel / "a-1.dist-info/RECORD").write_text("a/m.py,sha256=other,0\n")
    assert not list(installed(tmp_path / "third").rglob("*.pyc"))
