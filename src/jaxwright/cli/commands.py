"""What each command is for, in the words of --help and docs/reference.md. Standard library only."""

from typing import NamedTuple


class Command(NamedTuple):
    summary: str  # Its line in the list of commands.
    description: str
    examples: tuple[str, ...]  # The words after `jaxwright`.
    page: str  # In docs/.


COMMANDS = {
    "build": Command(
        "make jaxlib and its CUDA wheels; this is the default command",
        "Makes jaxlib and its CUDA wheels from JAX's official binaries and your changes.",
        ("--enable_cuda --build_gpu_plugin", "--overlay my_changes --install"),
        "working-on-jax.md",
    ),
    "release": Command(
        "build wheels, check them, and publish them to an index",
        "Builds wheels, audits them and runs them. It publishes only if every check passes.\n"
        "It differs from the flag --release, which only leaves the label out of a version.",
        (
            "release --patch fix.patch --index site",
            "release --enable_cuda --python_version 3.12,3.13",
        ),
        "patched-jax.md",
    ),
    "patch": Command(
        "edit patches to JAX as Git commits, save them, or rebase them",
        "Works on your patches to JAX. It needs no JAX checkout.\n"
        "`edit` makes a Git repository with a commit for each patch, and `save` writes the\n"
        "commits back to patch files. `rebase` merges the patches onto another JAX release.",
        ("patch edit jax-src", "patch save jax-src", "patch rebase 0.12.1"),
        "patched-jax.md",
    ),
    "yank": Command(
        "withdraw a release from an index folder",
        "Withdraws a release from an index folder. Its files stay, so lock files still work.",
        ("yank 0.12.1+2 --reason 'It breaks flax'",),
        "patched-jax.md",
    ),
    "init": Command(
        "write a small working project to start from",
        "Writes a working project: a package of kernels, or the release of a patched JAX.",
        ("init kernels my-kernels", "init release team"),
        "kernels.md",
    ),
    "kernels": Command(
        "make a wheel of your own CPU and CUDA kernels",
        "Makes a wheel of XLA FFI kernels, which works with the official JAX.",
        ("kernels path/to/project --smoke", "kernels examples/rms_norm --name rms-norm"),
        "kernels.md",
    ),
    "plugin": Command(
        "make a plugin wheel of a PJRT library",
        "Makes a wheel of a PJRT library, which JAX then finds as a device plugin.",
        ("plugin libacme_pjrt.so --name acme --smoke",),
        "plugins.md",
    ),
    "smoke": Command(
        "install wheels into a new environment, and check that they work",
        "Installs wheels into a new environment, and checks that JAX works with them.",
        ("smoke", "smoke dist --device gpu"),
        "checking.md",
    ),
    "audit": Command(
        "check wheels without running them",
        "Checks the archive, metadata and libraries of any wheels, without running their code.",
        ("audit dist --budget jaxlib=100MB",),
        "checking.md",
    ),
    "doctor": Command(
        "say why an installed JAX is broken, and how to fix it",
        "Says why an installed JAX is broken, and prints a command that fixes it.",
        ("doctor", "doctor --python venv/bin/python --module flax.nnx"),
        "fixing-an-install.md",
    ),
    "bisect": Command(
        "find the JAX release that broke your script, and a way past it",
        "Finds the JAX release that broke a command, the package at fault, and a workaround.\n"
        "Put your command last, after two dashes.",
        ("bisect --good 0.9.2 --bad 0.10.2 -- python my_script.py",),
        "bisect.md",
    ),
    "cache": Command(
        "say why JAX compiled again, and check or trim its compilation cache",
        "Looks after JAX's persistent compilation cache.",
        ("cache stats", "cache explain", "cache prune --max_size 2GB"),
        "cache.md",
    ),
    "configure": Command(
        "let a Bazel project of your own load jaxwright's rules",
        "Downloads the compilers, and tells a Bazel project where they and jaxwright's rules are.",
        ("configure examples/bazel_project",),
        "bazel.md",
    ),
    "fetch": Command(
        "download everything that an offline build needs",
        "Downloads everything that a build needs into ./jaxwright-offline, or --output_path.\n"
        "Put `fetch` before the arguments of build, release, kernels or plugin.",
        ("fetch --enable_cuda", "fetch kernels examples/rms_norm --name rms-norm"),
        "downloads.md",
    ),
    "lock": Command(
        "pin the official wheels of a JAX release",
        "Pins the official wheels of a JAX release by SHA-256, so that you can build on them.",
        ("lock 0.12.2",),
        "building.md",
    ),
    "clean": Command(
        "show what jaxwright has downloaded, and remove what is unused",
        "Shows what the cache folder holds, stops its Bazel servers, and removes what is unused.",
        ("clean --dry_run", "clean --all"),
        "downloads.md",
    ),
}

SYNTAX = """\
A BOOL flag is --x, --x=true, --x false or --nox. A hyphen can stand for an underscore.
Every flag is also a key of jaxwright.toml, except those of `cache`."""

EXIT_STATUSES = {
    0: "The command did its job. There may have been warnings.",
    1: "A build, a download or a check failed.",
    2: "The request is wrong, and nothing was changed.",
    130: "The command was interrupted. Run it again to carry on.",
}

VARIABLES = {
    "JAXWRIGHT_CACHE_DIR": "The cache folder, which holds jaxwright's downloads and Bazel's files. "
    "The default is $XDG_CACHE_HOME/jaxwright, or ~/.cache/jaxwright.",
    "JAXWRIGHT_NIGHTLY_INDEX": "The default of --nightly_index. Empty turns nightlies off.",
    "JAXWRIGHT_EMULATED": "jaxwright sets it to aarch64 for your tests when they run emulated.",
    "BAZELISK_BASE_URL": "A mirror of Bazel's own downloads, for a version that conda-forge lacks.",
    "SOURCE_DATE_EPOCH": "The date of the files in a wheel. The default is 1980.",
    "ML_WHEEL_TYPE": "The kind of version, as in JAX's build: snapshot, release, nightly, custom.",
    "ML_WHEEL_VERSION_SUFFIX": "A part of that version, as in JAX's build.",
    "ML_WHEEL_BUILD_DATE": "A part of that version, as in JAX's build.",
    "ML_WHEEL_GIT_HASH": "A part of that version, as in JAX's build.",
    "JAXCI_XLA_GIT_DIR": "The default of --local_xla_path.",
    "VIRTUAL_ENV, CONDA_PREFIX": "The active environment, which --install updates by default.",
    "PIP_*, UV_*, CONDA_*": "The indexes, proxies and certificates of downloads.",
    "UV_PUBLISH_TOKEN": "The token for --upload_url.",
    "UV_PUBLISH_USERNAME, UV_PUBLISH_PASSWORD": "The user and password for --upload_url. "
    "TWINE_USERNAME and TWINE_PASSWORD work too.",
    "JAX_COMPILATION_CACHE_DIR": "JAX's compilation cache, which `cache` and `doctor` look at.",
    "JAXLIB_CACHE": "With the value stock, JAX uses its own cache in place of jaxwright's.",
    "JAXLIB_CACHE_TIMEOUT": "How many seconds the compilation cache waits for a bucket. "
    "The default is 20, and one more for each MB.",
}


def overview() -> str:
    lines = (f"  {name:<10} {command.summary}" for name, command in COMMANDS.items())
    return "\n".join(["commands (each has its own --help):", *lines])


def introduction(name: str) -> str:
    """Return what stands above the flags in a command's help."""
    examples = "".join(f"\n  jaxwright {words}" for words in COMMANDS[name].examples)
    return f"{COMMANDS[name].description}\n\nexamples:{examples}"
