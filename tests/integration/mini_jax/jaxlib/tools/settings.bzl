"""The environment variables that JAX's build reads."""

_NAMES = [
    "HERMETIC_CUDA_COMPUTE_CAPABILITIES",
    "HERMETIC_PYTHON_VERSION",
    "ML_WHEEL_TYPE",
    "ML_WHEEL_VERSION_SUFFIX",
]

def _settings_impl(ctx):
    values = {name: ctx.getenv(name, "") for name in _NAMES}
    values["version"] = ctx.read(Label("//jax:version.py")).split('_version = "')[1].split('"')[0]
    ctx.file("BUILD.bazel")
    ctx.file("values.bzl", "SETTINGS = " + repr(values))

settings = repository_rule(_settings_impl)
