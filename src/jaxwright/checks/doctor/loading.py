"""One process that starts the plugins, and loads NVIDIA's libraries under the loader's eye."""

import functools
from pathlib import Path

from jaxwright.checks.doctor import loader_log
from jaxwright.checks.doctor.context import DoctorContext, in_time
from jaxwright.checks.inspection import xla_flags
from jaxwright.checks.inspection.gpus import LOG_COMPILER
from jaxwright.checks.inspection.plugin_checks import NO_DRIVER
from jaxwright.checks.inspection.prober import Answer, Call
from jaxwright.frozen import frozen
from jaxwright.wheel.distributions import Kind

#: The kernels wheel's name for each library that JAX cannot do without, and the file's.
COMPONENTS = {
    "cuda_runtime": "libcudart",
    "cublas": "libcublas",
    "cudnn": "libcudnn",
    "cufft": "libcufft",
    "cupti": "libcupti",
    "cusolver": "libcusolver",
    "cusparse": "libcusparse",
}

_DISCOVER: Call = ("plugins.discover",)


@frozen
class Loading:
    """The checks that share it are of one lane."""

    doctor: DoctorContext

    @property
    def answers(self) -> dict[str, Answer]:
        """If starting the plugins fails, that is the answer to everything."""
        in_time(list(self._answers.values()))
        return self._answers

    @functools.cached_property
    def log(self) -> loader_log.LoaderLog:
        assert self.answers
        texts = (file.read_text(errors="surrogateescape") for file in self._folder.iterdir())
        return loader_log.parse(line for text in texts for line in text.splitlines())

    @property
    def named_toolkit(self) -> str | None:
        try:
            flags = xla_flags.split(xla_flags.text_of(self.doctor.environ.get("XLA_FLAGS", "")))[0]
        except OSError:
            return None
        folders = [flag.partition("=")[2] for flag in flags if "-xla_gpu_cuda_data_dir=" in flag]
        return str(Path(folders[-1]).absolute()) if folders else None

    @functools.cached_property
    def _folder(self) -> Path:
        return self.doctor.prober.new_folder()

    @functools.cached_property
    def _answers(self) -> dict[str, Answer]:
        doctor, calls, env = self.doctor, {"plugins": _DISCOVER}, dict(NO_DRIVER)
        if doctor.installation.cuda(Kind.KERNELS):
            env |= {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(self._folder / "loader")}
            if doctor.wants("cuda.libraries") or doctor.wants("cuda.cudnn"):
                module = doctor.cuda_kernels.module
                calls |= {name: ("nvidia.versions", module, name) for name in COMPONENTS}
            if doctor.wants("cuda.compiler"):
                env |= LOG_COMPILER
                calls |= {
                    "toolkit": ("nvidia.toolkit",),
                    "compile": ("gpu.compile_for", "A100", False),
                }
            if self.named_toolkit:
                env["XLA_FLAGS"] = xla_flags.join([f"--xla_gpu_cuda_data_dir={self.named_toolkit}"])
        # The plugin loads some libraries by path as it starts, and later searches then find those.
        answers = doctor.prober.ask_each(list(calls.values()), env=env, first=_DISCOVER)
        return dict(zip(calls, answers, strict=True))
