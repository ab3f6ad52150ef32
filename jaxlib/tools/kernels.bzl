"""Compiles XLA FFI kernels with the pinned toolchains.

Bazel's own C++ rules would download rules_cc and use the machine's compiler, whose output needs
a newer glibc than the wheels' tag allows.
"""

load(":programs.bzl", "program_attrs", "run_program")
load(":settings.bzl", "configured", "setting", "setting_attrs")

KernelsInfo = provider(
    "A library of kernels.",
    fields = {"record": "A JSON file that says how it was compiled."},
)

_CXX = "/bin/x86_64-conda-linux-gnu-g++"

def _ffi_headers_impl(ctx):
    base = configured(ctx, ctx.files.jaxlib)[0]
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
        options += ["-g", "-gno-record-gcc-switches", "-fdebug-prefix-map=/proc/self/cwd=."]
    return options + ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts

def _gencode(architecture):
    # As in XLA: sm_90 is machine code, and compute_90 adds PTX for later GPUs.
    kind, _, number = architecture.partition("_")
    code = "sm_{0}" if kind == "sm" else "[sm_{0},compute_{0}]"
    return ("--generate-code=arch=compute_{0},code=" + code).format(number)

def _compile(ctx, source):
    output = ctx.actions.declare_file("{}.objects/{}.o".format(ctx.label.name, source.short_path))
    cxx = _toolchain(ctx, "cxx") + _CXX
    arguments = ctx.actions.args()
    if source.extension == "cu":
        compiler = _toolchain(ctx, "nvcc") + "/bin/nvcc"
        arguments.add("--compiler-bindir", cxx).add("--threads=0")
        arguments.add_all(_host_options(ctx), format_each = "--compiler-options=%s")
        arguments.add_all(setting(ctx, "cuda_compute_capabilities"), map_each = _gencode)

        # Without these nvcc embeds its process id and the source's real path.
        arguments.add("--objdir-as-tempdir")
        arguments.add(source, format = "-Xcudafe=--orig_src_path_name=%s")
        arguments.add(source, format = "-Xcicc=--orig_src_path_name,%s")
        if ctx.var["COMPILATION_MODE"] == "dbg":
            arguments.add("--device-debug")
    else:
        compiler = cxx
        arguments.add_all(_host_options(ctx))
    arguments.add("-std=c++17").add("-I.").add("-isystem", ctx.file._headers.path)
    arguments.add("-c", source).add("-o", output)
    ctx.actions.run(
        executable = compiler,
        arguments = [arguments],
        inputs = [source, ctx.file._headers] + ctx.files.hdrs,
        outputs = [output],
        # PWD keeps the sandbox's path out of debug information. nvcc runs rm from PATH.
        env = {"PATH": "/usr/bin:/bin", "PWD": "/proc/self/cwd"},
        mnemonic = "KernelCompile",
        progress_message = "Compiling %{input}",
    )
    return output

def _ffi_kernels_impl(ctx):
    objects = [_compile(ctx, source) for source in ctx.files.srcs]
    library = ctx.actions.declare_file(ctx.label.name + "/libkernels.so")
    targets = ctx.actions.declare_file(ctx.label.name + "/targets.json")
    record = ctx.actions.declare_file(ctx.label.name + ".record.json")

    arguments = ctx.actions.args()
    arguments.add_all(objects)
    arguments.add("--cxx", _toolchain(ctx, "cxx") + _CXX)
    arguments.add("--handlers", json.encode(ctx.attr.handlers))
    arguments.add("--library", library).add("--targets", targets).add("--record", record)
    arguments.add_all(ctx.fragments.cpp.linkopts, format_each = "--linkopt=%s")
    if setting(ctx, "debug_symbols"):
        arguments.add("--debug_symbols")
    if [source for source in ctx.files.srcs if source.extension == "cu"]:
        arguments.add("--cuda", _toolchain(ctx, "nvcc"))
        arguments.add_all("--architectures", setting(ctx, "cuda_compute_capabilities"))
    run_program(
        ctx,
        arguments,
        inputs = objects,
        outputs = [library, targets, record],
        mnemonic = "KernelLink",
        progress_message = "Linking %{label}",
    )
    return [DefaultInfo(files = depset([library, targets])), KernelsInfo(record = record)]

ffi_kernels = rule(
    _ffi_kernels_impl,
    doc = "A self-contained library of handlers, and the list that registers them.",
    attrs = {
        "handlers": attr.string_dict(
            doc = "The C symbol of each FFI target.",
            mandatory = True,
        ),
        "hdrs": attr.label_list(allow_files = [".h", ".cuh"]),
        "srcs": attr.label_list(
            doc = "With any .cu file among them, the handlers are for CUDA.",
            allow_files = [".cc", ".cu"],
            mandatory = True,
        ),
        "_headers": attr.label(default = "//jaxlib/tools:ffi_headers", allow_single_file = True),
    } | program_attrs("link_kernels.py") | setting_attrs(
        "cuda_compute_capabilities",
        "cxx",
        "debug_symbols",
        "nvcc",
    ),
    fragments = ["cpp"],
)
