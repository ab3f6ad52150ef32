"""What a link takes in place of one of NVIDIA's libraries, which a wheel loads from pip's packages."""

load("//jaxlib/tools/toolchains:toolchain.bzl", "GCC", "toolchain_of")
load(":options.bzl", "RELATIVE_TO_ITSELF")

def _library_stub_impl(ctx):
    gcc = toolchain_of(ctx, GCC)
    if gcc.machine == "x86_64":
        return [DefaultInfo(files = depset([ctx.file.x86_64]))]
    output = ctx.actions.declare_file("{}/{}".format(gcc.machine, ctx.file.x86_64.basename))
    options = ["-fno-use-linker-plugin", "-shared", "-nostdlib", "-Wl,-soname," + ctx.attr.soname]
    ctx.actions.run(
        executable = gcc.program,
        arguments = RELATIVE_TO_ITSELF + options + [ctx.file.assembly.path, "-o", output.path],
        inputs = depset([ctx.file.assembly], transitive = [gcc.run_files, gcc.link_files]),
        outputs = [output],
        mnemonic = "LibraryStub",
        progress_message = "Making a stub of " + ctx.attr.soname,
        toolchain = GCC,
    )
    return [DefaultInfo(files = depset([output]))]

library_stub = rule(
    _library_stub_impl,
    doc = "NVIDIA's own stub for x86-64. For another processor, one with the same functions.",
    attrs = {
        "assembly": attr.label(allow_single_file = True, doc = "It defines each function."),
        "soname": attr.string(),
        "x86_64": attr.label(allow_single_file = True),
    },
    toolchains = [GCC],
)
