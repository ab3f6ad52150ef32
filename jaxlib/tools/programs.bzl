"""Runs the Python programs of this package as actions."""

load(":settings.bzl", "configured", "setting", "setting_attrs")

def program_attrs(program):
    """The attributes that a rule needs to call `run_program`."""
    return setting_attrs("python", "python_tools") | {
        "_library": attr.label(default = "//src:wheel_library"),
        "_program": attr.label(default = "//jaxlib/tools:" + program, allow_single_file = True),
    }

def run_program(ctx, arguments, inputs, **kwargs):
    """Runs the rule's program. Other arguments go to `ctx.actions.run`."""
    ctx.actions.run(
        executable = configured(ctx, setting(ctx, "python")),
        arguments = ["-BPs", "-Xutf8", ctx.file._program.path, arguments],
        inputs = inputs + [ctx.file._program] + ctx.files._library,
        env = {
            # The interpreter is in the action's key by path alone. This adds its packages.
            "JAXWRIGHT_PYTHON_TOOLS": setting(ctx, "python_tools"),
            "PYTHONPATH": "src",
        },
        **kwargs
    )
