"""Environments that hold official JAX wheels and nothing of ours."""

import contextlib
import functools
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from jaxwright.downloads import uv
from jaxwright.host.context import Context


@dataclass
class StockJax:
    interpreter: Path  # Python 3.12, for which every tested release has wheels.
    folder: Path
    _shared: dict = field(default_factory=dict)
    _sites: dict = field(default_factory=dict)  # Those that have each package, by Python.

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
        self._share_bytecode(next(Path(python).parents[1].glob("lib/*/site-packages")))

    def _share_bytecode(self, site):
        """Saves 3 s at each first `import jax`. uv's links keep the dates that bytecode checks."""
        for name in ("jax", "numpy", "pip"):
            for info in site.glob(f"{name}-*.dist-info"):
                earlier = self._sites.setdefault((site.parent.name, info.name), [])
                used = (
                    other / name for other in earlier if (other / name / "__pycache__").exists()
                )
                source = next(used, None)
                for compiled in source.glob("**/__pycache__/*.pyc") if source else ():
                    link = site / name / compiled.relative_to(source)
                    with contextlib.suppress(OSError):
                        link.parent.mkdir(exist_ok=True)
                        link.hardlink_to(compiled)
                earlier.append(site)

    def uv(self, *arguments):
        result = uv.run(self._context, *arguments, cwd=self.folder)
        assert result.status == 0, result.output

    @functools.cached_property
    def _context(self):
        return Context()
