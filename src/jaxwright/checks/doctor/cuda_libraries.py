"""Which of NVIDIA's libraries really load, and whether the plugin can compile."""

import functools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from jaxwright.checks.doctor import files, machine, packages
from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.doctor.loading import COMPONENTS, Loading
from jaxwright.checks.inspection import integrity
from jaxwright.checks.inspection.findings import (
    DropEntry,
    Finding,
    Install,
    PrependEntry,
    SetVariable,
    Step,
)
from jaxwright.checks.inspection.gpus import compiler_in
from jaxwright.checks.inspection.installation import Package, with_real_folder
from jaxwright.checks.inspection.prober import Answer
from jaxwright.checks.report import CheckSkipped
from jaxwright.cuda import COMPILE_TOOLS
from jaxwright.frozen import frozen

_UNKNOWN = "The cause is unknown. The files of NVIDIA's packages are as they were installed."


@frozen
class CudaLibraries:
    doctor: DoctorContext
    loading: Loading

    def libraries(self) -> str:
        missing = [stem for stem in COMPONENTS.values() if not self._loaded(stem)]
        crashes = [
            f"{stem}: {verdict.detail}"
            for name, stem in COMPONENTS.items()
            if (verdict := self._answers[name].verdict)
        ]
        shadows = dict(self._shadows())
        lines = [*crashes, *map(self._why_missing, missing)]
        lines += [self._describe(path, of_pip) for path, of_pip in shadows.items()]
        if lines:
            steps = self._unshadowing(shadows)
            if any(not self._of_pip(stem) for stem in missing):
                kernels = self.doctor.cuda_kernels
                steps.append(Install(f"{kernels.name}[{packages.WITH_CUDA}]=={kernels.version}"))
            steps += self._damage(is_explained=bool(steps)) if missing or crashes else []
            detail = integrity.some(lines, 12) + ("" if steps else f"\n{_UNKNOWN}")
            raise Finding(detail, *steps, is_failure=bool(missing or crashes))
        paths = filter(None, map(self._loaded, COMPONENTS.values()))
        foreign = [str(path) for path in paths if not self.doctor.installation.owner_of(path)]
        if foreign:
            return f"All libraries load. These are not from pip: {', '.join(foreign)}."
        return f"All {len(COMPONENTS)} libraries and their dependencies load from pip's packages."

    def cudnn(self) -> str:
        answer, path = self._answers["cudnn"], self._loaded("libcudnn")
        if answer.verdict or not answer.value()["loaded"] or not path:
            raise CheckSkipped("cuDNN does not load.")
        loaded, built = (cudnn_version(answer.value()[key]) for key in ("loaded", "built"))
        kernels, installation = self.doctor.cuda_kernels, self.doctor.installation
        said = f"cuDNN {loaded} loads, and {kernels.name} was built against {built}."
        if loaded.major == built.major and loaded.minor >= built.minor:
            return said
        owner = installation.owner_of(path)
        name = f"nvidia-cudnn-cu{self.doctor.cuda_major}"
        lines = [said, f"The library is {path}, which belongs to {owner or 'no package'}."]
        lines += packages.pins_on(installation, name, built)
        if shadow := {found: of_pip for found, of_pip in self._shadows() if found == path}:
            raise Finding("\n".join(lines), *self._unshadowing(shadow))
        wanted = f"{name}>={built.major}.{built.minor},<{built.major + 1}"
        raise Finding("\n".join(lines), Install(wanted))

    def compiler(self) -> str:
        """A real compile is the judge, since XLA's search differs from release to release."""
        toolkit, failure = self._answers["toolkit"].value(), self._answers["compile"].verdict
        if isinstance(failure, CheckSkipped):
            raise failure
        compiler = compiler_in(self._answers["compile"].output)
        if not failure:
            using = f", with {compiler}" if compiler else ""
            return f"The plugin compiles a program that needs libdevice{using}."
        lines = [f"XLA compiles with {compiler}."] if compiler else []
        if full := machine.temporary_folder(self.doctor.environ):
            lines += [full.detail, f"A compile fails: {failure.detail}"]
            raise Finding("\n".join(lines), *full.steps)

        named, environ = self.loading.named_toolkit, self.doctor.environ
        roots = [Path(root) for root in (toolkit, named, "/usr/local/cuda") if root]
        places = " or ".join(map(str, roots))
        if not compiler:
            folders = [*(str(root / "bin") for root in roots), *os.get_exec_path(environ)]
            ptxas = shutil.which("ptxas", path=os.pathsep.join(folders))
            lines += [self._run(ptxas) if ptxas else f"There is no ptxas in {places} or on PATH."]
        if not any(file for root in roots for file in root.glob("nvvm/libdevice/libdevice*.bc")):
            lines.append(f"There is no nvvm/libdevice in {places}.")
        names, known = COMPILE_TOOLS[self.doctor.cuda_major], self.doctor.installation.packages
        steps: list[Step] = [Install(name) for name in names if name not in known]
        steps += [SetVariable("CUDA_ROOT")] * ("CUDA_ROOT" in environ)
        steps += self._damage(is_explained=bool(steps))
        lines += [f"A compile fails: {failure.detail}", *([] if steps else [_UNKNOWN])]
        raise Finding("\n".join(lines), *steps)

    @property
    def _answers(self) -> dict[str, Answer]:
        assert self.doctor.cuda_kernels  # Skips if there are none.
        if self.loading.answers["plugins"].verdict:
            raise CheckSkipped("JAX does not start.")
        return self.loading.answers

    def _damage(self, *, is_explained: bool) -> list[Step]:
        """Reads the gigabytes of NVIDIA's packages only if nothing else shows a cause."""
        installation = self.doctor.installation
        for by_hash in (False,) if is_explained else (False, True):
            if found := files.damage(installation, installation.of_nvidia, every_hash=by_hash):
                return list(found.steps)
        return []

    def _loaded(self, stem: str) -> Path | None:
        assert self._answers
        paths = (
            path for name, path in self.loading.log.loaded.items() if name.startswith(f"{stem}.so")
        )
        return next((with_real_folder(path) for path in paths), None)

    @functools.cached_property
    def _pips(self) -> dict[str, list[tuple[Path, Package]]]:
        """By file name. CUDA 12 and 13 use some of the same names."""
        found: dict[str, list[tuple[Path, Package]]] = {}
        for package in self.doctor.installation.of_nvidia:
            for path in (package.root / name for name in sorted(package.libraries)):
                found.setdefault(path.name, []).append((path, package))
        return found

    def _of_pip(self, stem: str) -> list[tuple[Path, Package]]:
        wanted = {requirement.name for requirement in self.doctor.cuda_kernels.requirements}
        names = [name for name in self._pips if name.startswith(f"{stem}.so")]
        return [copy for name in names for copy in self._pips[name] if copy[1].name in wanted][:1]

    def _shadows(self) -> Iterator[tuple[Path, Path]]:
        """Each file that the loader took in place of one of pip's, and that one."""
        for name, found in (*self.loading.log.tried.items(), *self.loading.log.loaded.items()):
            of_pip = [path for path, _ in self._pips.get(name, ()) if path.exists()]
            if of_pip and Path(found).is_file() and not any(map(Path(found).samefile, of_pip)):
                yield with_real_folder(found), of_pip[0]

    def _loaded_through(self, library: Path) -> list[DropEntry]:
        return machine.entries_leading_to(library, self.doctor.environ)

    def _describe(self, path: Path, of_pip: Path) -> str:
        entries = [f"the {e.variable} entry {e.entry or '.'}" for e in self._loaded_through(path)]
        cause = entries[0] if entries else "the loader's own search"
        return f"{path} is loaded in place of {of_pip}, because of {cause}."

    def _unshadowing(self, shadows: dict[Path, Path]) -> list[Step]:
        steps: list[Step] = []
        for path, of_pip in shadows.items():
            entries = self._loaded_through(path)
            if (path.parent / "libcuda.so.1").exists():  # A folder with the driver has to stay.
                entries = [entry for entry in entries if entry.variable == "LD_PRELOAD"]
            steps += entries or [PrependEntry("LD_LIBRARY_PATH", str(of_pip.parent))]
        return steps

    def _why_missing(self, stem: str) -> str:
        tried = [
            Path(path)
            for name, path in self.loading.log.tried.items()
            if name.startswith(f"{stem}.")
        ]
        paths = [*filter(Path.is_file, tried), *(path for path, _ in self._of_pip(stem))]
        if not paths:
            return f"{stem} is not installed."
        answer = self.doctor.ask("nvidia.load_error", str(with_real_folder(paths[0])))
        why = answer.verdict.detail if answer.verdict else answer.value()
        return f"{stem} does not load: {why or f'the plugin does not look for {paths[0]}'}"

    def _run(self, ptxas: str) -> str:
        try:
            session = self.doctor.session
            result = session.context.run([ptxas, "--version"], timeout=session.timeout)
        except OSError as error:
            return f"{ptxas} does not run: {error.strerror}"
        release = re.search(r"release (\d+\.\d+)", result.output)
        return f"{ptxas} is of CUDA {release[1]}." if release else f"{ptxas} {result.ending}."


def cudnn_version(number: int) -> Version:
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return Version(f"{major}.{rest // 100}.{rest % 100}")
