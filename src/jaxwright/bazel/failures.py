"""Finds the first real error in the output of a Bazel command that failed."""

import re
import signal
from collections.abc import Sequence

from jaxwright.downloads import offline
from jaxwright.errors import DiskFullError, JaxwrightError, UsageError, reports_full_disk
from jaxwright.host.context import Context
from jaxwright.host.process import ProcessResult

_BAD_COMMAND_LINE, _INTERRUPTED, _JVM_OUT_OF_MEMORY = 2, 8, 33
_ERROR_LINES = 25
_PLACE = re.compile(r"^ERROR: .*?/BUILD(\.bazel)?:\d+:\d+:? ")  # Often in a file that we wrote.
_RESUME = "What was compiled is kept, so the next run resumes."

# (pattern, what happened, what to try). The matching line is shown as evidence.
_CAUSES = (
    (
        r"OutOfMemoryError",
        "Bazel's server ran out of memory",
        f"Pass --bazel_startup_options=--host_jvm_args=-Xmx8g. {_RESUME}",
    ),
    (
        r"\(Killed\)|Killed signal|unable to execute command: Killed|Server terminated abruptly"
        r"|virtual memory exhausted|LLVM ERROR: out of memory|cc1plus: out of memory",
        "The build was killed, most likely for lack of memory",
        f"Lower --bazel_options=--jobs=N, or add memory or swap. {_RESUME}",
    ),
    (
        r"PKIX path|SSLHandshakeException|CERTIFICATE_VERIFY_FAILED",
        "Bazel does not trust a server's certificate",
        "Java has a trust store of its own. Name one that holds your CA with "
        "--bazel_startup_options=--host_jvm_args=-Djavax.net.ssl.trustStore=FILE.",
    ),
    (
        r"client supported API versions",
        "The remote server refuses this Bazel",
        "Leave out --bazel_path, and a newer Bazel is fetched for it. With --offline, give "
        "`fetch` the server's flag too.",
    ),
    (
        r"\b(UNAUTHENTICATED|PERMISSION_DENIED): ",
        "The remote server refused the request",
        "Give it your key with --remote_header or --credential_helper, in .bazelrc.user.",
    ),
    (
        r"\(Exit 3[24]\): |Failed to query remote execution capabilities",
        "The remote server failed or went away",
        f"Run again once it is back, or without --remote_executor. {_RESUME}",
    ),
    (
        r"Error downloading|Error accessing registry|download is disabled",
        "Bazel could not download a dependency",
        "Check the network and HTTPS_PROXY, or run `fetch` elsewhere and build with --offline.",
    ),
    (
        r"requires Bazel|Current Bazel version|Bazel version .* is not compatible",
        "This Bazel is not the one that the checkout needs",
        "Make the checkout's .bazelversion name the right one.",
    ),
    (
        r"execvp\(.*jaxwright_(gcc|nvcc)|cannot execute 'cc1",
        "A compiler could not be started",
        "If its toolchain is damaged, run: jaxwright clean --all",
    ),
)


def explain(context: Context, result: ProcessResult, action_output: Sequence[str]) -> BaseException:
    """Return the error to raise. `action_output` is what each failed action printed."""
    if result.status == _INTERRUPTED:
        return KeyboardInterrupt()
    if reports_full_disk(result.output) or "The disk is full" in result.output:
        return DiskFullError(f"Bazel's files in {context.cache}")
    if context.offline and (line := re.search(r".*download is disabled.*", result.output)):
        return offline.missing(context, f"a dependency of the checkout ({line[0].strip()})")

    # A warning may be about a mirror that Bazel then did without.
    output = re.sub(r"(?m)^WARNING: .*", "", result.output)
    if result.status in (_JVM_OUT_OF_MEMORY, -signal.SIGKILL):
        output += "\nOutOfMemoryError" if result.status > 0 else "\nBazel (Killed)"
    for pattern, cause, hint in _CAUSES:
        if line := re.search(rf"(?m)^.*?(?:{pattern}).*", output):
            evidence = _PLACE.sub("", line[0].strip())
            return JaxwrightError(f"{cause}:\n{evidence[:600]}", hint)

    errors = re.findall(r"(?m)^(?:\[?FATAL|ERROR|Error in \w+)\b.*", output)
    if action_output:
        printed = action_output[0].strip()
        if printed.startswith("error: "):  # One of our own programs, which has said it all.
            return JaxwrightError(printed.removeprefix("error: "))
        step = re.search(r":\d+:\d+: (.+?) failed: ", "\n".join(errors))
        return JaxwrightError(f"{step[1] if step else 'The build'} failed:\n{_excerpt(printed)}")
    # A line that ends in a colon only introduces a Starlark traceback, whose message comes later.
    errors = [error for error in errors if not error.rstrip().endswith(":")]
    exceptions = re.findall(r"(?m)^[\w.]+(?:Exception|Error): .*", output)
    kind = UsageError if result.status == _BAD_COMMAND_LINE else JaxwrightError
    return kind(f"Bazel {result.ending}:\n{next(iter(errors + exceptions), result.last_lines(5))}")


def _excerpt(printed: str) -> str:
    """From the first error on: a compiler may print pages of warnings before it."""
    lines = printed.splitlines()
    if unresolved := re.findall(r"undefined reference to .*", printed):
        return "\n".join([*dict.fromkeys(unresolved)][:_ERROR_LINES])
    is_error = re.compile(r"\berror\b").search
    first = next((number for number, line in enumerate(lines) if is_error(line)), 0)
    start = max(first - 2, 0)
    # For an error inside a template, this is the user's own line.
    origin = [line for line in lines[:start] if line.endswith("required from here")][-1:]
    return "\n".join([*origin, *lines[start:][:_ERROR_LINES]])
