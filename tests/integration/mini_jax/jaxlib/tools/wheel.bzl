"""A wheel rule with JAX's output layout. An official wheel stands in for the hours of XLA."""

load("@settings//:values.bzl", "SETTINGS")

def _compile(ctx, source):
    output = ctx.actions.declare_file("{}.objects/{}.o".format(ctx.label.name, source.path))
    if source.extension == "cu":
        gpus = (SETTINGS["HERMETIC_CUDA_COMPUTE_CAPABILITIES"] or "sm_80").split(",")
        compiler = ctx.var["nvcc"]
        options = ["-ccbin", ctx.var["cxx"], "-Xcompiler=-fPIC"]
        options += ["-gencode=arch=compute_{},code={}".format(gpu[3:], gpu) for gpu in gpus]
    else:
        compiler = ctx.var["cxx"]
        options = ["-fPIC", "-I" + ctx.file._xla.owner.workspace_root] + ctx.fragments.cpp.copts
    ctx.actions.run(
        executable = compiler,
        arguments = options + ["-c", source.path, "-o", output.path],
        inputs = [source, ctx.file._xla],
        outputs = [output],
        env = {"PATH": "/usr/bin:/bin"},
        progress_message = "Compiling %{input}",
    )
    return output

def _link(ctx):
    objects = [_compile(ctx, source) for source in ctx.files.srcs]
    output = ctx.actions.declare_file(ctx.label.name + ".so")
    ctx.actions.run(
        executable = ctx.var["cxx"],
        # The shared libstdc++ is there only once a project's build has asked for the whole compiler.
        arguments = ["-specs=" + ctx.var["specs"], "-static-libstdc++", "-shared", "-o", output.path] +
                    [file.path for file in objects] + [ctx.var["cudart"], "-ldl", "-lrt", "-pthread"],
        inputs = objects,
        outputs = [output],
    )
    return output

def _jax_wheel_impl(ctx):
    if "cuda" in ctx.attr.project and (ctx.var.get("cuda"), ctx.var.get("stubs")) != ("12", "yes"):
        fail("CUDA wheels need --config=cuda12 and --config=cuda_libraries_from_stubs")
    is_snapshot = SETTINGS["ML_WHEEL_TYPE"] in ("", "snapshot")
    suffix = ".dev0+selfbuilt" if is_snapshot else SETTINGS["ML_WHEEL_VERSION_SUFFIX"]
    python = "cp" + SETTINGS["HERMETIC_PYTHON_VERSION"].replace(".", "")
    tag = ctx.attr.tag or "{0}-{0}-manylinux_2_27_x86_64".format(python)
    name = "{}-{}{}-{}.whl".format(ctx.attr.project, SETTINGS["version"], suffix, tag)
    output = ctx.actions.declare_file("dist/" + name)

    files = {target.files.to_list()[0]: path for target, path in ctx.attr.files.items()}
    if ctx.files.srcs:
        package = "jax_plugins/xla_cuda12" if "pjrt" in name else ctx.attr.project
        files[_link(ctx)] = package + "/marker.so"
    ctx.actions.run(
        executable = ctx.var["python"],
        arguments = ["-BP", ctx.file._pack.path, ctx.var[ctx.attr.project], output.path] +
                    [word for file, path in files.items() for word in (file.path, path)],
        inputs = files.keys() + [ctx.file._pack],
        outputs = [output],
        env = {"PYTHONPATH": ctx.var["library"]},
        execution_requirements = {"no-cache": ""},
    )
    return [DefaultInfo(files = depset([output]))]

jax_wheel = rule(
    _jax_wheel_impl,
    attrs = {
        "files": attr.label_keyed_string_dict(allow_files = True),
        "project": attr.string(),
        "srcs": attr.label_list(allow_files = True),
        "tag": attr.string(),
        "_pack": attr.label(default = "//jaxlib/tools:pack.py", allow_single_file = True),
        "_xla": attr.label(default = "@xla//:xla/marker.h", allow_single_file = True),
    },
    fragments = ["cpp"],
)

string_flag = rule(lambda ctx: [], build_setting = config.string(flag = True))
