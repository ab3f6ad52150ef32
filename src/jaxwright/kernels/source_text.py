"""What the text of a source shows before it is compiled."""

import re
from collections.abc import Iterator

_COMMENT = re.compile(rb'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_GUARD = re.compile(
    rb"\s*(#\s*pragma\s+once\s+)?#\s*if(ndef\s+|\s*!\s*defined\W*)(\w+)\W*#\s*define\s+\3\b"
)
_CUDA_HEADER = re.compile(
    rb"""#\s*include\s*["<](cuda(_runtime(_api)?|_fp16|_bf16)?|driver_types|nvrtc|cufft\w*"""
    rb"""|cu(blas|rand|solver|sparse)\w*)\.h[">]"""
)
_MODULE = re.compile(rb"\b(PYBIND11_MODULE|NB_MODULE|BOOST_PYTHON_MODULE)\s*\(|\bPyMODINIT_FUNC\b")
_UNEXPORTED = re.compile(rb"(?m)^\s*XLA_FFI_DEFINE_HANDLER\s*\(\s*(\w+)")


def without_comments(text: bytes) -> bytes:
    return _COMMENT.sub(lambda match: match[1] or b" ", text)


def unconditional(text: bytes) -> bytes:
    """Return what is outside every #if but the include guard."""
    text = without_comments(text)

    def lines() -> Iterator[bytes]:
        depth = -1 if _GUARD.match(text) else 0
        for line in text.splitlines():
            if directive := re.match(rb"\s*#\s*(if|endif)", line):
                depth += 1 if directive[1] == b"if" else -1
            elif depth <= 0:
                yield line

    return b"\n".join(lines())


def includes_cuda(text: bytes) -> bool:
    return bool(_CUDA_HEADER.search(text))


def defines_python_module(text: bytes) -> bool:
    return bool(_MODULE.search(text) and _MODULE.search(without_comments(text)))


def unexported_handlers(text: bytes) -> list[str]:
    found = _UNEXPORTED.search(text) and _UNEXPORTED.findall(without_comments(text))
    return [name.decode() for name in found or ()]
