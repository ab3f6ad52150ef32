"""A wheel is a base, our thin wheel, the kernels and the user's overlay, spliced together.

They are separate actions, so that an edit to one redoes none of the others.
"""

load("//jaxlib/tools/toolchains:toolchain.bzl", "GCC", "PYTHON", "configured", "toolchain_of")
load(":programs.bzl", "program_attrs", "run_program")
load(":settings.bzl", "setting", "setting_attrs")

# These actions are little more than a copy, so a cache or a remote worker could only slow them.
_NOT_WORTH_SENDING = {"no-cache": "", "no-remote": ""}

def _layer_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".whl")
    arguments = ctx.actions.args().add("--output", output)
    arguments.add_all("--file", [ctx.file.setup, "setup.py"])
    arguments.add_all("--file", [ctx.file.pyproject, "pyproject.toml"])
    for target, folder in ctx.attr.contents.items():
        for file in target[DefaultInfo].files.to_list():
            arguments.add_all("--file", [file, folder + "/" + file.basename])
    run_program(
        ctx,
        "build_layer",
        arguments,
        inputs = ctx.files.contents + [ctx.file.setup, ctx.file.pyproject],
        outputs = [output],
        mnemonic = "WheelLayer",
        progress_message = "Building the thin wheel %{label}",
    )
    return [DefaultInfo(files = depset([output]))]

_layer = rule(
    _layer_impl,
    attrs = program_attrs("build_layer") | {
        "contents": attr.label_keyed_string_dict(allow_files = True),
        "pyproject": attr.label(allow_single_file = True),
        "setup": attr.label(allow_single_file = True),
    },
    toolchains = [PYTHON],
)

def _overlay_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".zip")
    run_program(
        ctx,
        "pack_overlay",
        ctx.actions.args().add(ctx.file.listing).add(output),
        inputs = ctx.files.srcs + [ctx.file.listing],
        outputs = [output],
        execution_requirements = _NOT_WORTH_SENDING,
        mnemonic = "WheelOverlay",
        progress_message = "Packing the overlay %{label}",
    )
    return [DefaultInfo(files = depset([output]))]

wheel_overlay = rule(
    _overlay_impl,
    doc = "Files to lay over a wheel, compressed.",
    attrs = program_attrs("pack_overlay") | {
        "listing": attr.label(allow_single_file = True, doc = "Where each of `srcs` is installed."),
        "srcs": attr.label_list(allow_files = True),
    },
    toolchains = [PYTHON],
)

def _strip_impl(ctx):
    outputs = []
    for number, wheel in enumerate(ctx.files.wheels if setting(ctx, "strip") else []):
        output = ctx.actions.declare_file("{}.{}.zip".format(ctx.label.name, number))
        objcopy = toolchain_of(ctx, GCC).objcopy_files.to_list()
        run_program(
            ctx,
            "strip_wheel",
            ctx.actions.args().add_all([objcopy[0], wheel, output]),
            inputs = [wheel] + objcopy,
            outputs = [output],
            execution_requirements = {"no-remote": ""},  # It would upload the whole base.
            mnemonic = "WheelStrip",
            progress_message = "Stripping %{input}",
        )
        outputs.append(output)
    return [DefaultInfo(files = depset(outputs))]

_strip = rule(
    _strip_impl,
    attrs = program_attrs("strip_wheel") | setting_attrs("strip") | {"wheels": attr.label_list()},
    toolchains = [GCC, PYTHON],
)

def _splice_impl(ctx):
    base = configured(ctx, ctx.files.base)[0]

    # A folder, because the wheel's name depends on its contents.
    output = ctx.actions.declare_directory(ctx.label.name)

    arguments = ctx.actions.args().add("--project", ctx.attr.project).add("--output", output.path)
    arguments.add("--base", base).add("--layer", ctx.file.layer)
    arguments.add_all("--overlay", ctx.files.overlay)
    arguments.add_all("--strip", ctx.files.stripped)
    arguments.add("--environment", ctx.file._environment)
    for target, folder in ctx.attr.kernels.items():
        for pack in target[DefaultInfo].files.to_list():
            arguments.add_all("--kernels", [pack, folder])
    if setting(ctx, "release") or setting(ctx, "version_suffix"):
        arguments.add(setting(ctx, "version_suffix"), format = "--suffix=%s")
    run_program(
        ctx,
        "splice_wheel",
        arguments,
        inputs = [base, ctx.file.layer, ctx.file._environment] + ctx.files.kernels + ctx.files.overlay + ctx.files.stripped,
        outputs = [output],
        execution_requirements = _NOT_WORTH_SENDING,
        mnemonic = "WheelSplice",
        progress_message = "Splicing " + ctx.attr.project,
    )
    return [DefaultInfo(files = depset([output]))]

_splice = rule(
    _splice_impl,
    attrs = program_attrs("splice_wheel") | setting_attrs("release", "version_suffix") | {
        "base": attr.label(),
        "kernels": attr.label_keyed_string_dict(),
        "layer": attr.label(allow_single_file = True),
        "overlay": attr.label(),
        "project": attr.string(),
        "stripped": attr.label(),
        "_environment": attr.label(
            default = "@wheel_environment//:environment.json",
            allow_single_file = True,
        ),
    },
    toolchains = [PYTHON],
)

def layered_wheel(name, contents, setup, pyproject, kernels = {}):
    """Declares one wheel.

    Args:
      name: The distribution's name with underscores, then `_wheel`.
      contents: The installed folder of each of our Python files.
      setup: The `setup.py` of the thin layer.
      pyproject: Its `pyproject.toml`.
      kernels: The installed folder of each `kernel_pack` target.
    """
    project = name.removesuffix("_wheel")

    # Only the wheels of one CUDA release are configured at a time, so `//...` leaves them out.
    tags = [] if project == "jaxlib" else ["manual"]
    _layer(
        name = project + "_layer",
        contents = contents,
        setup = setup,
        pyproject = pyproject,
        tags = tags,
    )
    base, overlay = ["@jaxwright_request//:{}_{}".format(project, part) for part in ["base", "overlay"]]
    _strip(
        name = project + "_stripped",
        wheels = [base, overlay] + kernels.keys(),
        tags = tags,
    )
    _splice(
        name = name,
        project = project,
        base = base,
        kernels = kernels,
        layer = project + "_layer",
        overlay = overlay,
        stripped = project + "_stripped",
        tags = tags,
    )
