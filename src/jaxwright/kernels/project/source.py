"""What is known of a project that has a build of its own, before that build runs."""

from collections.abc import Collection
from pathlib import Path

from jaxwright.frozen import frozen
from jaxwright.kernels.pyproject import Pyproject
from jaxwright.kernels.source_tree import SourceTree
from jaxwright.wheel import ffi


@frozen
class ProjectSource:
    pyproject: Pyproject
    tree: SourceTree
    has_cuda: bool
    own_ffi_api: int | None  # The newest minor version among its own copies of the FFI headers.

    @classmethod
    def read(cls, pyproject: Pyproject, outputs: Collection[Path]) -> "ProjectSource":
        tree = SourceTree.read(pyproject.path.parent, outputs)
        # A project in a subfolder may compile what lies above it, but not another project's files.
        others = tuple(
            name.removesuffix(Path(name).name)
            for name in tree.files
            if Path(name).name in ("pyproject.toml", "setup.py")
            and not tree.folder.is_relative_to((tree.root / name).parent)
            and not (tree.root / name).is_relative_to(tree.folder)
        )
        names = [name for name in tree.files if not name.startswith(others)]
        headers = (tree.root / name for name in names if Path(name).name == "c_api.h")
        apis = (ffi.api_in(path.read_bytes()) for path in headers if path.is_file())
        return cls(
            pyproject=pyproject,
            tree=tree,
            has_cuda=any(name.endswith(".cu") for name in names),
            own_ffi_api=max(filter(None, apis), default=None),
        )
