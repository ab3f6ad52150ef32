"""Carries upstream's version settings from the shell or --repo_env to the splice."""

_VARIABLES = [
    "ML_WHEEL_BUILD_DATE",
    "ML_WHEEL_GIT_HASH",
    "ML_WHEEL_TYPE",
    "ML_WHEEL_VERSION_SUFFIX",
    "SOURCE_DATE_EPOCH",
]

def _wheel_environment_impl(ctx):
    values = {name: ctx.getenv(name, "") for name in _VARIABLES}
    ctx.file("environment.json", json.encode(values), executable = False)
    ctx.file("BUILD.bazel", 'exports_files(["environment.json"])\n', executable = False)

wheel_environment = repository_rule(_wheel_environment_impl)
