"""The repositories that the rules need. Each shows a folder that jaxwright has filled.

A variable names the folder, so Bazel downloads nothing and no label holds a path of the machine.
"""

load(":environment.bzl", "wheel_environment")

def _folder_repository_impl(ctx):
    # Unwatched: once a watched folder is deleted, as by `git clean`, every later build fails.
    entries = ctx.path(ctx.getenv(ctx.attr.variable)).readdir(watch = "no") if ctx.getenv(ctx.attr.variable) else []
    for entry in entries:
        ctx.symlink(entry, entry.basename)
    if "BUILD.bazel" not in [entry.basename for entry in entries]:
        ctx.file("BUILD.bazel", ctx.read(ctx.attr.build_file), executable = False)

_folder_repository = repository_rule(
    _folder_repository_impl,
    attrs = {
        "build_file": attr.label(doc = "Used unless the folder has its own."),
        "variable": attr.string(doc = "If it is not set, the repository has no files."),
    },
)

def _python_repository_impl(ctx):
    python = ctx.getenv("JAXWRIGHT_PYTHON")
    if python:
        # Only the first script and the fingerprint are inputs, so a key does not depend on where
        # the interpreter is. It is never sent to a worker.
        ctx.file("python", '#!/bin/sh\nexec "$(readlink -f "$0").local" "$@"\n')
        ctx.file("python.local", "#!/bin/sh\nexec '{}' \"$@\"\n".format(python.replace("'", "'\\''")), legacy_utf8 = False)
        ctx.file("fingerprint", ctx.getenv("JAXWRIGHT_PYTHON_FINGERPRINT", ""), executable = False)
    ctx.file("BUILD.bazel", ctx.read(ctx.attr._build_file), executable = False)

_python_repository = repository_rule(
    _python_repository_impl,
    attrs = {"_build_file": attr.label(default = "//jaxlib/tools/toolchains:python.BUILD.bazel")},
)

def _declare(_ctx = None):
    for name in ["aarch64_cudart", "aarch64_gcc", "gcc", "nvcc", "nvidia", "request"]:
        _folder_repository(
            name = "jaxwright_" + name,
            build_file = Label("//jaxlib/tools/toolchains:{}.BUILD.bazel".format("gcc" if name == "aarch64_gcc" else name)),
            variable = "JAXWRIGHT_" + name.upper(),
        )
    _python_repository(name = "jaxwright_python")
    wheel_environment(name = "wheel_environment")

repositories = module_extension(_declare)

# buildifier: disable=unnamed-macro
def jaxwright_repositories():
    """Declares the repositories and registers the toolchains, in a WORKSPACE."""
    _declare()
    native.register_toolchains(str(Label("//jaxlib/tools/toolchains:all")))
