"""Reads why a Python process failed from its exit status and its output."""

import re
from dataclasses import replace

from jaxwright.frozen import frozen
from jaxwright.host.process import ProcessResult

_FATAL_LOG_LINE = re.compile(r"^(?:F\d{4} |\S+ \S+ F ).*?\] (.*)", re.MULTILINE)
_STACK_DUMP = "Fatal Python error: "  # faulthandler's opening words.
_FRAME = re.compile(r'^  File "(.*)", line (\d+)', re.MULTILINE)
_TRACEBACK = re.compile(
    r"^Traceback \(most recent call last\):\n((?:[ \t].*\n)+)([\w.<>]+)(.*)", re.MULTILINE
)


@frozen
class Failure:
    ending: str  # Such as "was killed by SIGSEGV".
    message: str  # The lines of the output that say most about the cause.
    exception: str = ""  # The type of the exception that ended Python, if one did.
    frames: tuple[tuple[str, int], ...] = ()  # The file and line of each call, innermost first.

    @classmethod
    def of(cls, result: ProcessResult) -> "Failure":
        before_dump, _, dump = result.output.partition(_STACK_DUMP)
        tracebacks = _TRACEBACK.findall(result.output)
        if result.status > 0 and tracebacks and not dump:
            stack, exception, text = tracebacks[-1]
            return cls(result.ending, exception + text, exception, _frames(stack)[::-1])
        # XLA follows the line that matters with a stack trace.
        fatal = _FATAL_LOG_LINE.search(result.output)
        message = fatal[1] if fatal else replace(result, output=before_dump).last_lines(3)
        return cls(result.ending, message, frames=_frames(dump))

    def __str__(self) -> str:
        return "\n".join([self.ending, *(line[:400] for line in self.message.splitlines())])


def _frames(stack: str) -> tuple[tuple[str, int], ...]:
    return tuple((file, int(line)) for file, line in _FRAME.findall(stack))
