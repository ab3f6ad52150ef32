"""XLA's FFI headers, from a jaxlib wheel."""

load("//jaxlib/tools/toolchains:toolchain.bzl", "PYTHON")
load(":programs.bzl", "program_attrs", "run_program")

FfiHeadersInfo = provider(
    "A handler runs on no jaxlib older than its headers.",
    fields = {
        "folder": "The include folder, or None if no jaxlib is configured.",
        "version": "A file that holds that jaxlib's version.",
    },
)

def _ffi_headers_impl(ctx):
    if not ctx.files.jaxlib:
        return [FfiHeadersInfo(folder = None, version = None)]
    folder = ctx.actions.declare_directory(ctx.label.name)
    version = ctx.actions.declare_file(ctx.label.name + ".version")
    run_program(
        ctx,
        "extract_headers",
        ctx.actions.args().add_all([ctx.files.jaxlib[0], folder.path, version]),
        inputs = ctx.files.jaxlib,
        outputs = [folder, version],
        mnemonic = "FfiHeaders",
        progress_message = "Extracting the FFI headers",
    )
    return [DefaultInfo(files = depset([folder])), FfiHeadersInfo(folder = folder, version = version)]

ffi_headers = rule(
    _ffi_headers_impl,
    attrs = program_attrs("extract_headers") | {"jaxlib": attr.label(mandatory = True)},
    toolchains = [PYTHON],
)
