"""Compiles XLA FFI kernels with the pinned toolchains.

Bazel's own C++ rules would download rules_cc and use the machine's compiler, whose output needs
a newer glibc than the wheels' tag allows.
"""

load(":programs.bzl", "program_attrs", "run_program")
load(":settings.bzl", "configured", "setting", "setting_attrs")

_CXX = "/bin/x86_64-conda-linux-gnu-g++"

def _ffi_headers_impl(ctx):
    if not ctx.files.jaxlib:
        return [DefaultInfo()]
    base = ctx.files.jaxlib[0]
    headers = ctx.actions.declare_directory(ctx.label.name)
    run_program(
        ctx,
        ctx.actions.args().add(base).add(headers.path),
        inputs = [base],
        outputs = [headers],
        execution_requirements = {"no-remote-exec": ""},  # It would upload the whole base.
        mnemonic = "FfiHeaders",
        progress_message = "Extracting the FFI headers",
    )
    return [DefaultInfo(files = depset([headers]))]

ffi_headers = rule(
    _ffi_headers_impl,
    doc = "The headers in the jaxlib base. A handler runs on no jaxlib older than its headers.",
    attrs = program_attrs("extract_headers.py") | {"jaxlib": attr.label(mandatory = True)},
)

def _toolchain(ctx, name):
    # The folder is named after its lock's hash, so a new toolchain changes the action's key.
    return configured(ctx, setting(ctx, name))

def _host_options(ctx):
    options = ["-fPIC", "-ffunction-sections", "-fdata-sections"]
    options += ["-O0"] if ctx.var["COMPILATION_MODE"] == "dbg" else ["-O2", "-DNDEBUG"]
    if setting(ctx, "debug_symbols"):
        options += ["-g", "-gno-record-gcc-switches"]
    return options + ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts

def _gencode(architecture):
    # As in XLA: sm_90 is machine code, and compute_90 adds PTX for later GPUs.
    kind, _, number = architecture.partition("_")
    code = "sm_{0}" if kind == "sm" else "[sm_{0},compute_{0}]"
    return ("--generate-code=arch=compute_{0},code=" + code).format(number)

def _compile(ctx, job, sources):
    name, platform, _ = job.basename.split(".")
    output = ctx.actions.declare_file("{}.objects/{}.o".format(ctx.label.name, name))
    headers = configured(ctx, ctx.files._headers)[0]
    cxx = _toolchain(ctx, "cxx") + _CXX
    arguments = ctx.actions.args().add("--job", job).add("--output", output)
    places = [file for file in sources if file.extension == "places"]
    if setting(ctx, "debug_symbols"):
        arguments.add_all("--places", places)
    else:
        sources = [file for file in sources if file not in places]
    arguments.add("--headers", headers.path).add("--")
    if platform == "cuda":
        arguments.add(_toolchain(ctx, "nvcc") + "/bin/nvcc")
        arguments.add("--compiler-bindir", cxx).add("--threads=0").add("-Wno-deprecated-gpu-targets")
        arguments.add_all(_host_options(ctx), format_each = "--compiler-options=%s")
        arguments.add_all(setting(ctx, "cuda_compute_capabilities"), map_each = _gencode)
        if ctx.var["COMPILATION_MODE"] == "dbg":
            arguments.add("--device-debug")
    else:
        arguments.add(cxx).add_all(_host_options(ctx))
    arguments.add("-std=c++17")

    # Not through run_program: an edit to our library is no reason to compile again.
    ctx.actions.run(
        executable = configured(ctx, setting(ctx, "python")),
        arguments = ["-IBS", "-Xutf8", ctx.file._compiler.path, arguments],
        inputs = [ctx.file._compiler, headers, job] + sources,
        outputs = [output],
        mnemonic = "KernelCompile",
        progress_message = "Compiling a {} kernel".format(platform),
    )
    return output

def _ffi_kernels_impl(ctx):
    if not ctx.files.jobs:  # The wheel is for a machine that we have no toolchain for.
        return [DefaultInfo()]

    # The driver names a source's job NAME.PLATFORM.json, the files that it reads NAME.N, and the
    # list of where they really are NAME.places.
    jobs, sources = {}, {}
    for file in ctx.files.jobs:
        name = file.basename.partition(".")[0]
        if file.extension == "json":
            jobs[name] = file
        else:
            sources.setdefault(name, []).append(file)
    link = jobs.pop("link")
    objects = [_compile(ctx, job, sources[name]) for name, job in jobs.items()]
    output = ctx.actions.declare_file(ctx.label.name + ".zip")

    arguments = ctx.actions.args()
    arguments.add_all(objects).add("--job", link).add("--cxx", _toolchain(ctx, "cxx") + _CXX)
    arguments.add("--output", output)
    arguments.add_all(ctx.fragments.cpp.linkopts, format_each = "--linkopt=%s")
    if setting(ctx, "debug_symbols"):
        arguments.add("--debug_symbols")
    if ctx.attr.cuda:
        arguments.add("--cuda", _toolchain(ctx, "nvcc"))
        arguments.add_all("--architectures", setting(ctx, "cuda_compute_capabilities"))
    run_program(
        ctx,
        arguments,
        inputs = objects + [link],
        outputs = [output],
        mnemonic = "KernelLink",
        progress_message = "Linking %{label}",
    )
    return [DefaultInfo(files = depset([output]))]

ffi_kernels = rule(
    _ffi_kernels_impl,
    doc = "A zip of a self-contained library of handlers, and of the list that registers them.",
    attrs = {
        "cuda": attr.bool(),
        "jobs": attr.label(doc = "What the driver's bazel_inputs.py wrote.", mandatory = True),
        "_compiler": attr.label(default = "compile_kernel.py", allow_single_file = True),
        "_headers": attr.label(default = "ffi_headers"),
    } | program_attrs("link_kernels.py") | setting_attrs(
        "cuda_compute_capabilities",
        "cxx",
        "debug_symbols",
        "nvcc",
    ),
    fragments = ["cpp"],
)
