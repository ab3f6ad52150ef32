"""The child process of a build. It takes a scratch folder, and flags of `kernels`."""

import sys

from jaxwright import api
from jaxwright.cli.arguments import parse
from jaxwright.errors import exit_status_of
from jaxwright.host.redact import redact
from jaxwright.request import settings
from jaxwright.request.fields import listed


def build() -> None:
    scratch, *flags = sys.argv[1:]
    keywords = settings.merge_settings("kernels", parse(["kernels", ".", *flags]).keywords)
    ours = {
        # With --batch there is no server. The disk cache has all that a later build can use.
        "bazel_startup_options": ["--batch", f"--output_base={scratch}/bazel"],
        "bazel_options": ["--experimental_convenience_symlinks=ignore"],
    }
    keywords |= {name: [*listed(keywords.get(name)), *ours[name]] for name in ours}
    # The frontend decides what becomes of the wheel, whatever the project's settings say.
    keywords |= dict.fromkeys(("install", "smoke", "dry_run", "quiet"), False)
    keywords["output_path"] = f"{scratch}/dist"
    api.kernels(**keywords)


sys.exit(exit_status_of(build, redact))
