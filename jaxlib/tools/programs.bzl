"""Runs the Python programs of this package as actions. They need this machine's Python."""

load("//jaxlib/tools/toolchains:toolchain.bzl", "PYTHON", "toolchain_of")

# All programs share the same workers.
_WORKER = {"requires-worker-protocol": "json", "supports-workers": "1", "worker-key-mnemonic": "Jaxwright"}

def program_attrs(*programs):
    """The attributes that a rule needs to call `run_program`, beside the PYTHON toolchain."""
    tool = lambda label: attr.label(default = label, allow_files = True)
    return {"_library": tool(Label("//src:wheel_library")), "_worker": tool(Label(":worker.py"))} | {
        "_" + program: tool(Label(":{}.py".format(program)))
        for program in programs
    }

def run_program(ctx, program, arguments, inputs, execution_requirements = {}, **kwargs):
    """Runs one of the rule's programs.

    Args:
      ctx: The rule's context.
      program: A name that was given to `program_attrs`.
      arguments: An Args object.
      inputs: The files that the program reads.
      execution_requirements: Added to those of every program.
      **kwargs: For `ctx.actions.run`.
    """
    python, script = toolchain_of(ctx, PYTHON), getattr(ctx.files, "_" + program)[0]
    library, worker = ctx.attr._library.label, ctx.files._worker[0]
    arguments.add(script).set_param_file_format("multiline").use_param_file("@%s", use_always = True)
    ctx.actions.run(
        executable = python.program,
        arguments = ["-BPs", "-Xutf8", worker.path, arguments],
        inputs = inputs + [script],
        tools = depset([worker] + ctx.files._library, transitive = [python.run_files]),
        env = {"PYTHONPATH": "./{}/{}".format(library.workspace_root, library.package)},
        execution_requirements = _WORKER | {"no-remote-exec": ""} | execution_requirements,
        toolchain = PYTHON,
        **kwargs
    )
