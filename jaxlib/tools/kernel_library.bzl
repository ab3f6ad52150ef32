"""Compiles XLA FFI kernels. The actions run gcc or nvcc and nothing else, so any worker will do."""

load("//jaxlib/tools/toolchains:toolchain.bzl", "GCC", "NVCC", "configured", "toolchain_of")
load(":ffi_headers.bzl", "FfiHeadersInfo")
load(":options.bzl", "RELATIVE_TO_ITSELF", "declared", "options_file")
load(":settings.bzl", "setting", "setting_attrs")

KernelInfo = provider(
    "What a `kernel_library` and its dependencies give to compiles and links.",
    fields = {
        "defines": "A depset of NAME or NAME=VALUE.",
        "hdrs": "A depset of headers.",
        "includes": "A depset of folders.",
        "libraries": "A depset of one struct for each library, with its objects and link inputs.",
        "system_includes": "A depset of folders whose headers get no warnings.",
    },
)

# C is for whichever library its target has other sources for.
_PLATFORMS = {"c": "", "cc": "cpu", "cpp": "cpu", "cxx": "cpu", "cu": "cuda"}

def _plain(name):
    return "".join([c if c.isalnum() or c in "./_+-" else "_" for c in name.elems()])

def _joined(*parts):
    return "/".join([part for part in parts if part not in ("", ".")]) or "."

def _host_options(ctx, is_c):
    options = ["-fPIC", "-ffunction-sections", "-fdata-sections"]
    options += ["-O0"] if ctx.var["COMPILATION_MODE"] == "dbg" else ["-O2", "-DNDEBUG"]
    if setting(ctx, "debug_symbols"):
        options += ["-g", "-gno-record-gcc-switches"]
    cpp = ctx.fragments.cpp
    return options + cpp.copts + (cpp.conlyopts if is_c else cpp.cxxopts)

def _prefix_maps(ctx, root, headers):
    """Keeps Bazel's paths out of the object: they differ between WORKSPACE and Bzlmod."""
    maps = {
        ctx.toolchains[GCC].root: "gcc",
        ctx.toolchains[NVCC].root: "cuda",
        ctx.bin_dir.path + "/" + _joined(ctx.label.workspace_root, ctx.label.package): "objects",
        headers.path: "jaxlib/include",
        "./" + root + "/": "",
        root + "/": "",
    }
    options = ["-ffile-prefix-map={}={}".format(old, new) for old, new in maps.items()]
    if setting(ctx, "debug_symbols") and setting(ctx, "debug_paths"):
        for folder, real in ctx.attr.debug_paths.items():
            old = _joined(root, folder)
            options += ["-fdebug-prefix-map={}{}/={}/".format(dot, old, real) for dot in ["", "./"]]
    return options

def _gencode(architectures, shared_ptx):
    # As in XLA: sm_90 is machine code, and compute_90 adds PTX for later GPUs.
    numbers = [one.partition("_")[2] for one in architectures]

    # A name such as sm_90a asks for that GPU's own instructions, so it never shares.
    sharing = [int(number) for number in numbers if shared_ptx and number.isdigit()]
    options = []
    for architecture, number in zip(architectures, numbers):
        if architecture.startswith("sm_"):
            source = min(sharing) if sharing and number.isdigit() else number
            options.append("--generate-code=arch=compute_{},code=sm_{}".format(source, number))
        else:
            options.append("--generate-code=arch=compute_{0},code=[sm_{0},compute_{0}]".format(number))
    return options

def _nvcc_options(ctx, name, gcc):
    options = ["--compiler-bindir", gcc.program.path, "--threads=0", "-Wno-deprecated-gpu-targets"]
    options += _gencode(setting(ctx, "cuda_compute_capabilities"), ctx.attr.shared_ptx)
    if ctx.var["COMPILATION_MODE"] == "dbg":
        options.append("--device-debug")

    # Without these nvcc embeds its process id and the source's path.
    options.append("--objdir-as-tempdir")
    for flag in ["--orig_src_path_name", "--orig_src_file_name"]:
        options += ["-Xcudafe={}={}".format(flag, name), "-Xcicc={},{}".format(flag, name)]
    return options

def _nvcc_files(ctx, nvcc):
    return nvcc.run_files if ctx.attr.no_cccl else depset(transitive = [nvcc.run_files, nvcc.cccl_files])

def _compile(ctx, source, stem, shared):
    """Declares the compile of one source, and returns what a link needs to know of it."""
    platform, gcc = _PLATFORMS[source.extension], toolchain_of(ctx, GCC)
    is_c, is_for_nvcc = source.extension == "c", source.extension == "cu"
    if source in ctx.files.cuda_host_srcs:
        platform = "cuda"
    name = source.short_path.removeprefix(shared.short_root + "/")
    output, read, assembled = [ctx.actions.declare_file(stem + end) for end in [".o", ".d", ".s.d"]]
    local_hdrs = ctx.files.local_hdrs
    own_hdrs = ctx.files.hdrs
    if source.owner.name in ctx.attr.hdrs_by_src:
        wanted = {header: None for header in ctx.attr.hdrs_by_src[source.owner.name]}
        own_hdrs, local_hdrs = [[f for f in files if f.owner.name in wanted] for files in [own_hdrs, local_hdrs]]
    hdrs = depset([source] + own_hdrs + local_hdrs, transitive = [shared.hdrs_of_deps])

    host = RELATIVE_TO_ITSELF + _host_options(ctx, is_c) + shared.options
    host += ["-pipe", "-Wa,--MD," + assembled.path]  # For .incbin.
    own = ["-std=gnu17" if is_c else "-std=c++17", "-include", shared.defines.path]
    inputs, tools, program = [shared.defines, shared.headers], [gcc.run_files], gcc.program
    if is_for_nvcc:
        nvcc = toolchain_of(ctx, NVCC)
        tools += [_nvcc_files(ctx, nvcc), depset([program])]
        program = nvcc.program
        own = _nvcc_options(ctx, _plain(name), gcc) + own + ctx.attr.nvcc_options
    else:
        if platform == "cuda":
            nvcc = toolchain_of(ctx, NVCC)
            tools.append(_nvcc_files(ctx, nvcc))
            own += ["-isystem", nvcc.root + "/include", "-isystem", nvcc.root + "/include/cccl"]
        if is_c:
            tools.append(gcc.c_files)
        own += ctx.attr.conlyopts + ["-x", "c"] if is_c else ctx.attr.copts + ["-x", "c++"]
        host, own = host + own + [source.path], []
    host, own = [declared(ctx, options, shared.replacements) for options in [host, own]]

    options = options_file(ctx, stem + ".options", host)
    inputs.append(options)
    if is_for_nvcc:
        path = source.path
        if _plain(path) != path:  # nvcc pastes it into shell commands.
            inputs.append(ctx.actions.declare_file(stem + ".cu"))
            ctx.actions.write(inputs[-1], '#include "{}"\n'.format(path))
            path = inputs[-1].path
        arguments = ["--compiler-options=@" + options.path] + own + [path]
    else:
        arguments = ["@" + options.path]

    is_for_this_cpu = any([option.endswith("=native") for option in host + own])
    ctx.actions.run(
        executable = program,
        arguments = arguments + ["-MD", "-MF", read.path, "-c", "-o", output.path],
        inputs = depset(inputs, transitive = [hdrs]),
        tools = depset(transitive = tools),
        outputs = [output, read, assembled],
        # PWD keeps the sandbox's path out of debug information. nvcc runs rm from PATH.
        env = {"PATH": "/usr/bin:/bin", "PWD": "/proc/self/cwd"},
        execution_requirements = (
            {"no-remote": ""} if is_for_this_cpu else {"no-remote-exec": ""} if local_hdrs else {}
        ),
        mnemonic = "KernelCompile",
        progress_message = "Compiling " + source.path,
        toolchain = GCC,
    )
    return struct(
        assembled = assembled,
        declared = depset(inputs, transitive = [hdrs] + tools),
        local_hdrs = tuple(local_hdrs),
        name = name,
        object = output,
        platform = platform,
        read = read,
        source = source,
        uses_openmp = any(["-fopenmp" in option.replace("=", ",").split(",") for option in host + own]),
    )

def _compile_all(ctx, root, info, deps, replacements):
    headers = configured(ctx, ctx.attr._headers[FfiHeadersInfo].folder)
    defines = ctx.actions.declare_file("_objects/{}/defines.h".format(ctx.label.name))
    parts = [define.partition("=") for define in info.defines.to_list()]
    lines = ["#define {} {}\n".format(name, value if equals else 1) for name, equals, value in parts]
    ctx.actions.write(defines, "".join(lines))

    # As with cc_library, a header can be named by its path from the root of its repository.
    options = ["-iquote", "."]
    for flag, folders in [("-I", info.includes), ("-isystem", depset([headers.path])), ("-isystem", info.system_includes)]:
        options += [word for folder in folders.to_list() for word in [flag, folder]]
    shared = struct(
        defines = defines,
        hdrs_of_deps = depset(transitive = [dep.hdrs for dep in deps]),
        headers = headers,
        options = options + _prefix_maps(ctx, root, headers),
        replacements = replacements,
        short_root = root.replace("external/", "../", 1) if ctx.label.workspace_root else root,
    )
    stems, compiled = {}, []
    for source in ctx.files.srcs + ctx.files.cuda_host_srcs:
        stem = "_objects/{}/{}".format(ctx.label.name, _plain(source.basename))
        stems[stem] = stems.get(stem, 0) + 1
        unique = stem if stems[stem] == 1 else "{}-{}".format(stem, stems[stem])
        compiled.append(_compile(ctx, source, unique, shared))
    return compiled

def _kernel_library_impl(ctx):
    root = _joined(ctx.label.workspace_root, ctx.label.package, ctx.attr.root)
    deps = [dep[KernelInfo] for dep in ctx.attr.deps]

    def gathered(field, own):
        return depset(own, transitive = [getattr(dep, field) for dep in deps], order = "topological")

    def expanded(option):
        return ctx.expand_location(option, ctx.attr.additional_linker_inputs)

    info = struct(
        defines = gathered("defines", ctx.attr.defines),
        hdrs = gathered("hdrs", ctx.files.hdrs),
        includes = gathered("includes", [_joined(root, path) for path in ctx.attr.includes]),
        system_includes = gathered("system_includes", [_joined(root, path) for path in ctx.attr.system_includes]),
    )
    replacements = {old: new.replace("%root%", root) for old, new in ctx.attr.replaced_options.items()}
    compiled = _compile_all(ctx, root, info, deps, replacements) if ctx.files.srcs + ctx.files.cuda_host_srcs else []
    library = struct(
        archives = tuple(ctx.files.libraries),
        compiled = tuple(compiled),
        handlers = struct(cpu = tuple(ctx.attr.cpu_handlers.items()), cuda = tuple(ctx.attr.cuda_handlers.items())),
        link_inputs = tuple(ctx.files.additional_linker_inputs),
        link_locally = ctx.attr.link_locally,
        linkopts = tuple([expanded(option) for option in ctx.attr.linkopts]),
        name = ctx.attr.title or str(ctx.label),
        platform = ctx.attr.platform,
        replacements = tuple(replacements.items()),
        require_handler = ctx.attr.require_handler,
        requires = tuple(ctx.attr.requires),
        runpaths = tuple(ctx.attr.runpaths),
    )
    return [
        DefaultInfo(files = depset([one.object for one in compiled])),
        KernelInfo(
            defines = info.defines,
            hdrs = info.hdrs,
            includes = info.includes,
            libraries = gathered("libraries", [library]),
            system_includes = info.system_includes,
        ),
    ]

kernel_library = rule(
    _kernel_library_impl,
    doc = "Sources of XLA FFI handlers, or the headers and libraries that they use.",
    attrs = {
        "additional_linker_inputs": attr.label_list(allow_files = True, doc = "Files that link options name."),
        "conlyopts": attr.string_list(doc = "In compiles of this library's .c files."),
        "copts": attr.string_list(doc = "For gcc, in compiles of this library's .cc files."),
        "cpu_handlers": attr.string_dict(doc = "The handler of each FFI target that is not named after it."),
        "cuda_handlers": attr.string_dict(doc = "Likewise."),
        "cuda_host_srcs": attr.label_list(allow_files = True, doc = "Sources for gcc that belong in the CUDA library."),
        "defines": attr.string_list(doc = "For this library and those that depend on it."),
        "deps": attr.label_list(providers = [KernelInfo]),
        "hdrs": attr.label_list(allow_files = True, doc = "Every other file that a compile reads."),
        "includes": attr.string_list(doc = "Folders to search, for dependents too."),
        "libraries": attr.label_list(allow_files = True, doc = "Archives, objects and shared libraries to link. The last are bundled."),
        "linkopts": attr.string_list(doc = "They may use $(location) of `additional_linker_inputs`."),
        "no_cccl": attr.bool(doc = "Leaves out Thrust, CUB and libcu++, whose 1,700 files Bazel checks in each build."),
        "nvcc_options": attr.string_list(doc = "In compiles of this library's .cu files."),
        "platform": attr.string(values = ["", "cpu", "cuda"], doc = "The only link that gets its libraries and options."),
        "requires": attr.string_list(doc = "Requirements that the wheel gains."),
        "runpaths": attr.string_list(doc = "Where its shared libraries are, from site-packages."),
        "shared_ptx": attr.bool(doc = "Assembles each GPU's machine code from the PTX of the oldest, so that nvcc compiles once."),
        "srcs": attr.label_list(allow_files = ["." + suffix for suffix in _PLATFORMS]),
        "system_includes": attr.string_list(doc = "As `includes`, with no warnings."),
        "_headers": attr.label(default = Label(":ffi_headers")),
    } | {
        # The driver sets these, for a folder of kernels.
        "debug_paths": attr.string_dict(doc = "Where folders really are, for a debugger."),
        "hdrs_by_src": attr.string_list_dict(doc = "The only `hdrs` that a source reads."),
        "link_locally": attr.bool(doc = "Whether the linker reads an input by its absolute path."),
        "local_hdrs": attr.label_list(allow_files = True, doc = "Links to headers that are included by absolute path."),
        "replaced_options": attr.string_dict(doc = "What stands for each option that names a file of the machine."),
        "require_handler": attr.bool(doc = "Whether it is an error to define none."),
        "root": attr.string(doc = "The folder, in this package, that other paths start from."),
        "title": attr.string(doc = "Its name in messages."),
    } | setting_attrs("cuda_compute_capabilities", "debug_paths", "debug_symbols"),
    fragments = ["cpp"],
    toolchains = [GCC, NVCC],
)
