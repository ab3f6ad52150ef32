"""What compiles and links do alike with their options."""

# They read a file, and leave no trace of it in the list of files that gcc read.
_UNTRACED = ["@", "-B", "-specs=", "--specs=", "-fplugin=", "-fprofile-use=", "-fauto-profile=", "-Wl,@", "--options-file=", "-optf="]

#: gcc finds its parts from the path that it is started by, and then never leaves the sandbox.
RELATIVE_TO_ITSELF = ["-no-canonical-prefixes", "-fno-canonical-system-headers"]

def declared(ctx, options, replacements):
    """Returns `options`, with those that name a file of the machine replaced.

    Args:
      ctx: The rule's context.
      options: Those of the compiler or the linker.
      replacements: What stands for each such option.

    Returns:
      Options that read no undeclared file in secret.
    """
    options = [replacements.get(option, option) for option in options]
    for option in options:
        if any([option.startswith(flag + "/") for flag in _UNTRACED]):
            fail(("The option {} of {} reads a file that is not declared. Give the option to " +
                  "jaxwright, which declares it, or name a file of the project by $(location).")
                .format(option, ctx.label))
    return options

def options_file(ctx, name, options):
    """Writes options for gcc's @FILE. There they need no quoting for nvcc's shell, and may be long.

    Args:
      ctx: The rule's context.
      name: That of the file.
      options: Any text.

    Returns:
      The file.
    """
    lines = []
    for option in options:
        lines.append("".join(["\\" + c if c in " \t\n\\'\"" else c for c in option.elems()]) + "\n")
    file = ctx.actions.declare_file(name)
    ctx.actions.write(file, "".join(lines))
    return file
