"""Environments that hold official JAX wheels and nothing of ours."""

import functools
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from jaxwright.downloads.uv import Uv
from jaxwright.host.context import Context


@dataclass
class StockJax:
    interpreter: Path  # Python 3.12, for which every tested release has wheels.
    folder: Path
    _shared: dict = field(default_factory=dict)

    def shared(self, version):
        """The python of an environment that every test gets, and none may change."""
        if version not in self._shared:
            self._shared[version] = self.new(f"jax=={version}", f"jaxlib=={version}")
        return self._shared[version]

    def new(self, *arguments):
        """The python of a new environment. Its files are hard links: replace them, never edit."""
        root = Path(tempfile.mkdtemp(dir=self.folder))
        self.uv("venv", f"--python={self.interpreter}", root)
        self.install(root / "bin/python", *arguments)
        return root / "bin/python"

    def install(self, python, *arguments):
        self.uv("pip", "install", f"--python={python}", *arguments)

    def uv(self, *arguments):
        result = self._uv.run(*arguments, cwd=self.folder)
        assert result.status == 0, result.output

    @functools.cached_property
    def _uv(self):
        return Uv.configured(Context())
