"""A wheel of kernels for stock JAX, as `jaxwright kernels` makes."""

load("//jaxlib/tools/toolchains:toolchain.bzl", "GCC", "PYTHON")
load(":ffi_headers.bzl", "FfiHeadersInfo")
load(":kernel_pack.bzl", "kernel_pack")
load(":programs.bzl", "program_attrs", "run_program")

def _wheel_impl(ctx):
    if not ctx.files.packs:
        fail("The `deps` of {} have no source.".format(ctx.label))

    # A folder, because the wheel's name depends on its contents.
    output = ctx.actions.declare_directory(ctx.label.name)
    oldest = ctx.attr._headers[FfiHeadersInfo].version
    arguments = ctx.actions.args().add("--output", output.path).add("--name", ctx.attr.distribution)
    arguments.add("--start_up", ctx.file._start_up).add("--oldest_jaxlib", oldest)
    arguments.add("--machine", ctx.toolchains[GCC].machine)
    if ctx.attr.version:
        arguments.add(ctx.attr.version, format = "--version=%s")
    for target, platform in ctx.attr.packs.items():
        for pack in target[DefaultInfo].files.to_list():
            arguments.add_all("--kernels", [pack, platform])
    for file in ctx.files.py_srcs:
        installed = file.short_path.removeprefix("../{}/".format(ctx.label.repo_name))
        arguments.add_all("--file", [file, installed.removeprefix(ctx.label.package + "/")])
    run_program(
        ctx,
        "write_kernel_wheel",
        arguments,
        inputs = ctx.files.packs + ctx.files.py_srcs + [ctx.file._start_up, oldest],
        outputs = [output],
        mnemonic = "KernelWheel",
        progress_message = "Writing the wheel %{label}",
    )
    return [DefaultInfo(files = depset([output]))]

_wheel = rule(
    _wheel_impl,
    attrs = program_attrs("write_kernel_wheel") | {
        "distribution": attr.string(),
        "packs": attr.label_keyed_string_dict(),
        "py_srcs": attr.label_list(allow_files = True),
        "version": attr.string(),
        "_headers": attr.label(default = Label(":ffi_headers")),
        "_start_up": attr.label(default = Label("//jaxlib/kernels:registration"), allow_single_file = True),
    },
    toolchains = [GCC, PYTHON],
)

def kernel_wheel(name, distribution, deps, version = "", py_srcs = [], **kwargs):
    """Declares a folder that holds one wheel, whose handlers JAX registers as it starts.

    Args:
      name: That of the target, and of the folder.
      distribution: The wheel's name.
      deps: `kernel_library` targets. Their .cc files make one library, and their .cu files another.
      version: The default is 0.0.0 and a fingerprint.
      py_srcs: Python to ship. Each file is installed under its path from this package.
      **kwargs: Such as `visibility` and `tags`.
    """
    packs = {}
    for platform in ["cpu", "cuda"]:
        kernel_pack(
            name = "{}_{}".format(name, platform),
            deps = deps,
            folder = "jax_plugins/{}/{}".format(distribution, platform),
            platform = platform,
            **kwargs
        )
        packs["{}_{}".format(name, platform)] = platform
    _wheel(name = name, distribution = distribution, packs = packs, py_srcs = py_srcs, version = version, **kwargs)
