"""A wheel is a base, our thin wheel, the kernels and the user's overlay, spliced together.

They are separate actions, so that an edit to one redoes none of the others.
"""

load(":programs.bzl", "program_attrs", "run_program")
load(":settings.bzl", "configured", "setting", "setting_attrs")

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
        arguments,
        inputs = ctx.files.contents + [ctx.file.setup, ctx.file.pyproject],
        outputs = [output],
        mnemonic = "WheelLayer",
        progress_message = "Building the thin wheel %{label}",
    )
    return [DefaultInfo(files = depset([output]))]

_layer = rule(
    _layer_impl,
    attrs = program_attrs("build_layer.py") | {
        "contents": attr.label_keyed_string_dict(allow_files = True),
        "pyproject": attr.label(allow_single_file = True),
        "setup": attr.label(allow_single_file = True),
    },
)

def _overlay_impl(ctx):
    # The driver names a shard's listing SHARD.json, and the files that it lists SHARD.NAME.
    shards = {}
    for file in ctx.files.files:
        shards.setdefault(file.basename.partition(".")[0], []).append(file)
    outputs = []
    for listing in [file for file in ctx.files.files if file.extension == "json"]:
        shard = listing.basename.partition(".")[0]
        outputs.append(ctx.actions.declare_file("{}.{}.zip".format(ctx.label.name, shard)))
        run_program(
            ctx,
            ctx.actions.args().add(listing).add(outputs[-1]),
            inputs = shards[shard],
            outputs = outputs[-1:],
            execution_requirements = _NOT_WORTH_SENDING,
            mnemonic = "WheelOverlay",
            progress_message = "Packing the overlay %{label}",
        )
    return [DefaultInfo(files = depset(outputs))]

_overlay = rule(
    _overlay_impl,
    attrs = program_attrs("pack_overlay.py") | {"files": attr.label()},
)

def _strip_impl(ctx):
    outputs = []
    for number, wheel in enumerate(ctx.files.wheels if setting(ctx, "strip") else []):
        output = ctx.actions.declare_file("{}.{}.zip".format(ctx.label.name, number))
        objcopy = configured(ctx, setting(ctx, "cxx")) + "/bin/x86_64-conda-linux-gnu-objcopy"
        run_program(
            ctx,
            ctx.actions.args().add_all([objcopy, wheel, output]),
            inputs = [wheel],
            outputs = [output],
            execution_requirements = {"no-remote": ""},  # It would upload the whole base.
            mnemonic = "WheelStrip",
            progress_message = "Stripping %{input}",
        )
        outputs.append(output)
    return [DefaultInfo(files = depset(outputs))]

_strip = rule(
    _strip_impl,
    attrs = program_attrs("strip_wheel.py") | setting_attrs("cxx", "strip") | {
        "wheels": attr.label_list(),
    },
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
    attrs = program_attrs("splice_wheel.py") | setting_attrs("release", "version_suffix") | {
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
)

def layered_wheel(name, contents, setup, pyproject, kernels = {}):
    """Declares one wheel.

    Args:
      name: The distribution's name with underscores, then `_wheel`.
      contents: The installed folder of each of our Python files.
      setup: The `setup.py` of the thin layer.
      pyproject: Its `pyproject.toml`.
      kernels: The installed folder of each `ffi_kernels` target.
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
    _overlay(
        name = project + "_overlay",
        files = "//build/inputs:{}_overlay".format(project),
        tags = tags,
    )
    base = "//build/inputs:{}_base".format(project)
    _strip(
        name = project + "_stripped",
        wheels = [base, project + "_overlay"] + kernels.keys(),
        tags = tags,
    )
    _splice(
        name = name,
        project = project,
        base = base,
        kernels = kernels,
        layer = project + "_layer",
        overlay = project + "_overlay",
        stripped = project + "_stripped",
        tags = tags,
    )
