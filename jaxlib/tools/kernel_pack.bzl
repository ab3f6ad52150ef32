"""Links kernels into a library that needs nothing of the system but glibc, and packs it.

The link runs gcc alone, so any worker will do. Our programs run before and after it, here. They
also refuse a compile or link that read an undeclared file, as Bazel does after its own compiles.
"""

load("//jaxlib/tools/toolchains:toolchain.bzl", "GCC", "NVCC", "PYTHON", "toolchain_of")
load(":ffi_headers.bzl", "FfiHeadersInfo")
load(":kernel_library.bzl", "KernelInfo")
load(":options.bzl", "RELATIVE_TO_ITSELF", "declared", "options_file")
load(":programs.bzl", "program_attrs", "run_program")
load(":settings.bzl", "setting", "setting_attrs")

def _file(ctx, name, content = None):
    file = ctx.actions.declare_file("_link/{}/{}".format(ctx.label.name, name))
    if content != None:
        ctx.actions.write(file, json.encode(content))
    return file

def _paths(files):
    return [file.path for file in files]

def _compiled_for(library, platform):
    """Returns the library's objects that belong in a platform's link."""
    platforms = [one.platform for one in library.compiled if one.platform]
    has_part = platform in platforms or getattr(library.handlers, platform)
    takes_c = has_part or not (platforms or library.require_handler)
    return [one for one in library.compiled if one.platform == platform or (takes_c and not one.platform)]

def _find_handlers(ctx, libraries, compiled):
    """Returns the linker's list of what to export, and the handler of each FFI target."""
    exports, handlers = _file(ctx, "exports"), _file(ctx, "handlers.json")
    job = _file(ctx, "objects.json", [
        {
            "name": library.name,
            "named": dict(getattr(library.handlers, ctx.attr.platform)),
            "objects": [
                {
                    "assembled": one.assembled.path,
                    "declared": _paths(one.declared.to_list()),
                    "local": _paths(one.local_hdrs),
                    "name": one.name,
                    "object": one.object.path,
                    "read": one.read.path,
                    "source": one.source.path,
                }
                for one in _compiled_for(library, ctx.attr.platform)
            ],
            "require_handler": library.require_handler,
        }
        for library in libraries
        if _compiled_for(library, ctx.attr.platform)
    ])
    run_program(
        ctx,
        "find_handlers",
        ctx.actions.args().add_all([ctx.attr.platform, job, exports, handlers]),
        inputs = [job] + [f for one in compiled for f in [one.object, one.read, one.assembled] + list(one.local_hdrs)],
        outputs = [exports, handlers],
        mnemonic = "KernelHandlers",
        progress_message = "Finding the handlers of %{label}",
    )
    return exports, handlers

def _link(ctx, libraries, compiled, exports, toolchains):
    """Returns the library, the list of files that the linker read, its inputs, and libraries."""
    binary, read, gcc = _file(ctx, "libkernels.so"), _file(ctx, "libkernels.d"), toolchains[0]
    objects = [one.object for one in compiled]
    archives = [file for library in libraries for file in library.archives]
    to_site_packages = "/".join([".." for _ in ctx.attr.folder.split("/")])
    runpaths = {path: None for library in libraries for path in library.runpaths}
    given = [option for library in libraries for option in library.linkopts] + ctx.fragments.cpp.linkopts
    if any([one.uses_openmp for one in compiled]):
        given.append("-lgomp")

    options = RELATIVE_TO_ITSELF + ["-fno-use-linker-plugin", "-shared"] + _paths(objects + archives)
    options += ["-static-libstdc++", "-static-libgcc", "-Wl,--gc-sections,-z,defs"]

    # Exporting only the handlers keeps our C++ runtime apart from every other in the process.
    # An RPATH, as in JAX's own libraries: LD_LIBRARY_PATH cannot shadow it.
    options.append("-Wl,--version-script={},--disable-new-dtags".format(exports.path))
    options += ["-Wl,-rpath,$ORIGIN/{}/{}".format(to_site_packages, path) for path in runpaths]
    tools = [toolchain.link_files for toolchain in toolchains]
    if given:
        options.append("-B{}/optional/".format(gcc.root))
        options += declared(ctx, given, dict([pair for library in libraries for pair in library.replacements]))
        tools.append(gcc.optional_link_files)

    # Static, so that it loads wherever NVIDIA's runtime is, or is not, installed.
    options += [file.path for nvcc in toolchains[1:] for file in nvcc.link_files.to_list()]
    options += ["-ldl", "-lpthread", "-lrt"]
    if not setting(ctx, "debug_symbols"):
        options.append("-Wl,--strip-all")
    listed = options_file(ctx, "_link/{}/options".format(ctx.label.name), options)
    inputs = depset(
        objects + archives + [exports, listed] + [file for library in libraries for file in library.link_inputs],
        transitive = tools,
    )
    ctx.actions.run(
        executable = gcc.program,
        arguments = ["@" + listed.path, "-Wl,--dependency-file=" + read.path, "-o", binary.path],
        inputs = inputs,
        outputs = [binary, read],
        execution_requirements = {"no-remote-exec": ""} if any([one.link_locally for one in libraries]) else {},
        mnemonic = "KernelLink",
        progress_message = "Linking %{label}",
        toolchain = GCC,
    )
    return binary, read, inputs, archives + (gcc.optional_link_files.to_list() if given else [])

def _kernel_pack_impl(ctx):
    found = depset(transitive = [dep[KernelInfo].libraries for dep in ctx.attr.deps], order = "topological")
    libraries = [one for one in found.to_list() if one.platform in ("", ctx.attr.platform)]
    compiled = [one for library in libraries for one in _compiled_for(library, ctx.attr.platform)]
    is_named = any([getattr(library.handlers, ctx.attr.platform) for library in libraries])
    if not compiled or not (is_named or any([one.platform for one in compiled])):
        return [DefaultInfo()]
    is_cuda = ctx.attr.platform == "cuda"
    toolchains = [toolchain_of(ctx, tool) for tool in ([GCC, NVCC] if is_cuda else [GCC])]
    exports, handlers = _find_handlers(ctx, libraries, compiled)
    binary, read, inputs, linked = _link(ctx, libraries, compiled, exports, toolchains)

    output, version = ctx.actions.declare_file(ctx.label.name + ".zip"), ctx.attr._headers[FfiHeadersInfo].version
    names = [file for toolchain in toolchains for file in toolchain.fingerprint.to_list()]
    local = [file for library in libraries for file in library.link_inputs]
    objcopy = toolchains[0].objcopy_files.to_list()
    job = _file(ctx, "library.json", {
        "architectures": setting(ctx, "cuda_compute_capabilities") if is_cuda else [],
        "binary": binary.path,
        "debug_symbols": setting(ctx, "debug_symbols"),
        "declared": _paths(inputs.to_list()),
        "handlers": handlers.path,
        "local": _paths(local),
        "machine": toolchains[0].machine,
        "objcopy": None if setting(ctx, "debug_symbols") else objcopy[0].path,
        "oldest_jaxlib": version.path,
        "platform": ctx.attr.platform,
        "read": read.path,
        "requires": sorted({line: None for library in libraries for line in library.requires}),
        "toolchains": _paths(names),
    })
    run_program(
        ctx,
        "pack_kernels",
        ctx.actions.args().add(job).add(output),
        inputs = [job, binary, read, handlers, version] + names + linked + local + objcopy,
        outputs = [output],
        mnemonic = "KernelPack",
        progress_message = "Packing %{label}",
    )
    return [DefaultInfo(files = depset([output]))]

kernel_pack = rule(
    _kernel_pack_impl,
    doc = """A zip of one platform's library, and of the list that registers its handlers.

    It makes no file if `deps` has no source for that platform.""",
    attrs = {
        "deps": attr.label_list(providers = [KernelInfo]),
        "folder": attr.string(mandatory = True, doc = "Where it is installed, from site-packages."),
        "platform": attr.string(mandatory = True, values = ["cpu", "cuda"]),
        "_headers": attr.label(default = Label(":ffi_headers")),
    } | program_attrs("find_handlers", "pack_kernels") | setting_attrs("cuda_compute_capabilities", "debug_symbols"),
    fragments = ["cpp"],
    toolchains = [GCC, NVCC, PYTHON],
)
