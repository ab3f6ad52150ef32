"""Which of NVIDIA's libraries really load, and whether the plugin can compile."""

import functools
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from jaxwright.checks.doctor import loader_log, packages
from jaxwright.checks.doctor.context import (
    DISCOVER,
    IMPORT_JAX,
    PROBE_TIMEOUT,
    DoctorContext,
    path_entries,
)
from jaxwright.checks.inspection import fix_commands, integrity, xla_flags
from jaxwright.checks.inspection.installation import Package, with_real_folder
from jaxwright.checks.inspection.plugin_checks import NO_DRIVER
from jaxwright.checks.inspection.prober import Answer, Call
from jaxwright.checks.report import CheckFailed, CheckSkipped, CheckWarned
from jaxwright.cuda import COMPILE_TOOLS

#: The kernels wheel's name for each library that JAX cannot do without, and the file's.
_COMPONENTS = {
    "cuda_runtime": "libcudart",
    "cublas": "libcublas",
    "cudnn": "libcudnn",
    "cufft": "libcufft",
    "cupti": "libcupti",
    "cusolver": "libcusolver",
    "cusparse": "libcusparse",
}


@dataclass(frozen=True)
class CudaLibraries:
    """One process under the loader's eye, which the three checks share."""

    doctor: DoctorContext

    def libraries(self) -> str:
        missing = [stem for stem in _COMPONENTS.values() if not self._loaded(stem)]
        crashes = [
            f"{stem}: {verdict.detail}"
            for name, stem in _COMPONENTS.items()
            if (verdict := self._answers[name].verdict)
        ]
        shadows = dict(self._shadows())
        lines = [*crashes, *map(self._why_missing, missing)]
        lines += [self._describe(path, ours) for path, ours in shadows.items()]
        if shadows:
            verdict_type = CheckFailed if missing or crashes else CheckWarned
            raise verdict_type(integrity.some(lines, 12), _unshadow(shadows))
        if lines:
            damaged = [owner for stem in missing for _, owner in self._of_pip(stem)]
            fix = self.doctor.reinstall(*damaged) if len(damaged) == len(missing) > 0 else ""
            raise CheckFailed(integrity.some(lines, 12), fix or self._install_all())
        paths = filter(None, map(self._loaded, _COMPONENTS.values()))
        foreign = [str(path) for path in paths if not self.doctor.installation.owner_of(path)]
        if foreign:
            return f"all {len(_COMPONENTS)} libraries load; not from pip: {', '.join(foreign)}"
        return f"all {len(_COMPONENTS)} libraries and their dependencies load from pip's packages"

    def cudnn(self) -> str:
        answer, path = self._answers["cudnn"], self._loaded("libcudnn")
        if answer.verdict or not answer.value()["loaded"] or not path:
            raise CheckSkipped("cuDNN does not load")
        loaded, built = (cudnn_version(answer.value()[key]) for key in ("loaded", "built"))
        kernels, installation = self.doctor.cuda_kernels, self.doctor.installation
        said = f"cuDNN {loaded} loads, and {kernels.name} was built against {built}"
        if loaded.major == built.major and loaded.minor >= built.minor:
            return said
        owner = installation.owner_of(path)
        name = f"nvidia-cudnn-cu{self.doctor.cuda_major}"
        lines = [said, f"it is {path}{f', of {owner}' if owner else ''}"]
        lines += packages.pins_on(installation, name, built)
        if shadow := {found: ours for found, ours in self._shadows() if found == path}:
            raise CheckFailed("\n".join(lines), _unshadow(shadow))
        wanted = f"{name}>={built.major}.{built.minor},<{built.major + 1}"
        raise CheckFailed("\n".join(lines), self.doctor.pip("install", wanted))

    def compiler(self) -> str:
        """A real compile is the judge, since XLA's search differs from release to release."""
        toolkit, failure = self._answers["toolkit"].value(), self._answers["compile"].verdict
        if isinstance(failure, CheckSkipped):
            raise failure
        roots = [Path(root) for root in (toolkit, _named_toolkit(), "/usr/local/cuda") if root]
        folders = [*(str(root / "bin") for root in roots), *os.get_exec_path()]
        ptxas = shutil.which("ptxas", path=os.pathsep.join(folders))
        libdevices = [file for root in roots for file in root.glob("nvvm/libdevice/libdevice*.bc")]
        places = " or ".join(map(str, roots))
        if not failure:
            using = f", with {self._run(ptxas)}" if ptxas else ""
            return f"the plugin compiles a program that needs libdevice{using}"

        lines = [self._run(ptxas) if ptxas else f"there is no ptxas in {places}, or on PATH"]
        lines += [] if libdevices else [f"there is no nvvm/libdevice in {places}"]
        names, known = COMPILE_TOOLS[self.doctor.cuda_major], self.doctor.installation.packages
        if "CUDA_ROOT" in os.environ:
            fix = "unset CUDA_ROOT"
        elif all(name in known for name in names):
            fix = self.doctor.reinstall(*(known[name] for name in names))
        else:
            fix = self.doctor.pip("install", *names)
        raise CheckFailed("\n".join([*lines, f"so a compile fails: {failure.detail}"]), fix)

    @functools.cached_property
    def _folder(self) -> Path:
        return self.doctor.prober.new_folder()

    @functools.cached_property
    def _every_answer(self) -> dict[str, Answer]:
        module = self.doctor.cuda_kernels.module
        calls: dict[str, Call] = {"import": IMPORT_JAX, "toolkit": ("nvidia.toolkit",)}
        calls |= {name: ("nvidia.versions", module, name) for name in _COMPONENTS}
        calls["compile"] = ("gpu.compile_for", "A100", False)
        env = {**NO_DRIVER, "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(self._folder / "loader")}
        if named := _named_toolkit():
            env["XLA_FLAGS"] = xla_flags.join([f"--xla_gpu_cuda_data_dir={named}"])
        # The plugin loads some libraries by path as it starts, and later searches then find those.
        answers = self.doctor.prober.ask_each(list(calls.values()), env=env, first=DISCOVER)
        return dict(zip(calls, answers, strict=True))

    @property
    def _answers(self) -> dict[str, Answer]:
        if self._every_answer["import"].verdict:
            raise CheckSkipped("JAX does not start")
        return self._every_answer

    @functools.cached_property
    def _log(self) -> loader_log.LoaderLog:
        assert self._answers
        texts = (file.read_text(errors="surrogateescape") for file in self._folder.iterdir())
        return loader_log.parse(line for text in texts for line in text.splitlines())

    def _loaded(self, stem: str) -> Path | None:
        paths = (path for name, path in self._log.loaded.items() if name.startswith(f"{stem}.so"))
        return next((with_real_folder(path) for path in paths), None)

    @functools.cached_property
    def _pips(self) -> dict[str, list[tuple[Path, Package]]]:
        """By file name. CUDA 12 and 13 use some of the same names."""
        found: dict[str, list[tuple[Path, Package]]] = {}
        for package in self.doctor.installation.of_nvidia:
            for path in (package.root / file.name for file in package.files if ".so" in file.name):
                found.setdefault(path.name, []).append((path, package))
        return found

    def _of_pip(self, stem: str) -> list[tuple[Path, Package]]:
        wanted = {requirement.name for requirement in self.doctor.cuda_kernels.requirements}
        names = [name for name in self._pips if name.startswith(f"{stem}.so")]
        return [copy for name in names for copy in self._pips[name] if copy[1].name in wanted][:1]

    def _shadows(self) -> Iterator[tuple[Path, Path]]:
        """Each file that the loader took in place of one of pip's, and that one."""
        for name, found in (*self._log.tried.items(), *self._log.loaded.items()):
            ours = [path for path, _ in self._pips.get(name, ()) if path.exists()]
            if ours and Path(found).is_file() and not any(map(Path(found).samefile, ours)):
                yield with_real_folder(found), ours[0]

    def _describe(self, path: Path, ours: Path) -> str:
        if entries := _entries_holding(path):
            cause = f"the LD_LIBRARY_PATH entry {entries[0] or '.'}"
        else:
            is_preloaded = path.name in os.environ.get("LD_PRELOAD", "")
            cause = "LD_PRELOAD" if is_preloaded else "the loader's own search"
        return f"{path} is loaded in place of {ours}, because of {cause}"

    def _why_missing(self, stem: str) -> str:
        tried = [
            Path(path) for name, path in self._log.tried.items() if name.startswith(f"{stem}.")
        ]
        paths = [*filter(Path.is_file, tried), *(path for path, _ in self._of_pip(stem))]
        if not paths:
            return f"{stem} is not installed"
        answer = self.doctor.prober.ask_each(
            [("nvidia.load_error", str(with_real_folder(paths[0])))]
        )[0]
        why = answer.verdict.detail if answer.verdict else answer.value()
        return f"{stem} does not load: {why or f'the plugin does not look for {paths[0]}'}"

    def _install_all(self) -> str:
        kernels = self.doctor.cuda_kernels
        extra = f"{kernels.name}[{packages.WITH_CUDA}]=={kernels.version}"
        return self.doctor.pip("install", extra)

    def _run(self, ptxas: str) -> str:
        try:
            result = self.doctor.context.run([ptxas, "--version"], timeout=PROBE_TIMEOUT)
        except OSError as error:
            return f"{ptxas} does not run: {error.strerror}"
        release = re.search(r"release (\d+\.\d+)", result.output)
        return f"{ptxas} {release[1]}" if release else f"{ptxas} --version {result.ending}"


def cudnn_version(number: int) -> Version:
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return Version(f"{major}.{rest // 100}.{rest % 100}")


def _named_toolkit() -> str | None:
    try:
        flags = xla_flags.split(xla_flags.text_of(os.environ.get("XLA_FLAGS", "")))[0]
    except OSError:
        return None
    folders = [flag.partition("=")[2] for flag in flags if "-xla_gpu_cuda_data_dir=" in flag]
    return str(Path(folders[-1]).absolute()) if folders else None


def _entries_holding(library: Path) -> list[str]:
    return [e for e in path_entries("LD_LIBRARY_PATH") if Path(e).resolve() == library.parent]


def _unshadow(shadows: dict[Path, Path]) -> str:
    entries, preloaded = path_entries("LD_LIBRARY_PATH"), os.environ.get("LD_PRELOAD", "")
    for path, ours in shadows.items():
        if path.name in preloaded:
            kept = [name for name in re.split("[ :]", preloaded) if path.name not in name]
            return fix_commands.setting("LD_PRELOAD", " ".join(kept))
        guilty = _entries_holding(path)
        if guilty and not (path.parent / "libcuda.so.1").exists():
            entries = [entry for entry in entries if entry not in guilty]
        else:  # An entry that also holds the driver has to stay.
            entries = [str(ours.parent), *entries]
    return fix_commands.setting("LD_LIBRARY_PATH", os.pathsep.join(dict.fromkeys(entries)))
