"""The toolchains: gcc, nvcc, and the Python that runs our own programs."""

GCC = Label(":gcc_type")
NVCC = Label(":nvcc_type")
PYTHON = Label(":python_type")

def _tool_impl(ctx):
    files = {name: depset(getattr(ctx.files, name)) for name in _FILES}
    return [platform_common.ToolchainInfo(
        machine = ctx.attr.machine,
        program = ctx.files.program[0] if ctx.files.program else None,
        root = ctx.label.workspace_root,
        **files
    )]

_FILES = {
    "c_files": "What a compile of C reads, beside `run_files`.",
    "cccl_files": "The headers of Thrust, CUB and libcu++, beside nvcc's `run_files`.",
    "fingerprint": "A file that names the release.",
    "link_files": "What a link reads.",
    "objcopy_files": "objcopy, and then what it needs.",
    "optional_link_files": "What a link may read if it is given options, such as -fsanitize.",
    "run_files": "What the program reads. For a compiler, that is in a compile.",
}

tool = rule(
    _tool_impl,
    doc = "A program and its files. They are in groups, so that each action gets only its own.",
    attrs = {
        name: attr.label_list(allow_files = True, doc = doc)
        for name, doc in (_FILES | {"program": "Empty if jaxwright has not fetched it."}).items()
    } | {"machine": attr.string(doc = "The processor that gcc compiles for.")},
)

def configured(ctx, value):
    """Returns `value`, or explains that jaxwright has not supplied it.

    Args:
      ctx: The rule's context.
      value: A program, or a list of input files.

    Returns:
      `value`, if it is not empty.
    """
    if not value:
        fail(("{} is not configured. Run `python build/build.py --configure_only`, or in another " +
              "project `jaxwright configure`, with the flags that select it.").format(ctx.label))
    return value

def toolchain_of(ctx, toolchain_type):
    """Returns one of the rule's toolchains, which must be configured."""
    toolchain = ctx.toolchains[toolchain_type]
    configured(ctx, toolchain.program)
    return toolchain

def files(*patterns):
    """Returns the files and folders that match.

    A folder of headers is one input. As thousands of targets it would slow every build.
    """
    return native.glob(patterns, allow_empty = True, exclude_directories = 0)
