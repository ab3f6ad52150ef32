"""Native files that users bring ready-made."""

import struct
from pathlib import Path

import pytest
import zlib_ng

from jaxwright.cli import main
from jaxwright.host.context import Context
from jaxwright.wheel import pjrt

LIBRARY = min(Path(zlib_ng.__file__).parent.glob("*.so")).read_bytes()


def test_a_plugin_is_loaded_where_it_lies_and_not_through_a_link(monkeypatch, tmp_path):
    def run(context, command, on_line, **options):
        assert command[-1] == tmp_path / "lib/toy.so"
        on_line('{"major": 0, "minor": 7}')

    monkeypatch.setattr(Context, "run", run)
    (tmp_path / "link.so").symlink_to("lib/toy.so")
    assert pjrt.api_version(Context(), tmp_path / "link.so") == (0, 7)


@pytest.mark.processes
@pytest.mark.parametrize("flags", [6, 7])
def test_a_plugin_that_a_newer_glibc_would_refuse_gets_a_warning(capsys, flags):
    stack = struct.pack("<L", 0x6474E551)
    Path("toy.so").write_bytes(LIBRARY.replace(stack + b"\6", stack + bytes([flags]), 1))
    assert main(["plugin", "toy.so", "--name=toy"]) == 2  # It is no plugin.
    assert ("toy.so asks for an executable stack" in "".join(capsys.readouterr())) == (flags == 7)


def test_the_native_files_of_a_kernel_folders_package_are_measured(capsys):
    Path("k/ops").mkdir(parents=True)
    Path("k/a.cc").write_text("XLA_FFI_DEFINE_HANDLER_SYMBOL(A, ...)")
    Path("k/kernels.toml").write_text("package = 'ops'")
    Path("k/ops/__init__.py").touch()
    Path("k/ops/arm.so").write_bytes(LIBRARY[:18] + struct.pack("<H", 183) + LIBRARY[20:])
    assert main(["kernels", "k", "--name=mine"]) == 2
    assert "arm.so is built for Linux on aarch64" in capsys.readouterr().err
