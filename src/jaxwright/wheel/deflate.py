"""Deflates a file on every core, into the one stream that a zip member must be."""

import collections
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import cast

from zlib_ng import zlib_ng as zlib

_WINDOW = 1 << 15
_MAX_THREADS = 32
_LAST_BLOCK = b"\x03\x00"

compress, crc32, decompressobj = zlib.compress, zlib.crc32, zlib.decompressobj
error = cast(type[Exception], zlib.error)  # Its stub says that this is an instance.


def in_parallel(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The bytes depend on the blocks alone, and not on the number of cores."""
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    running: collections.deque[Future[bytes]] = collections.deque()
    # Most files have one block, which takes less time than starting a thread.
    if history := next(blocks := iter(blocks), b""):
        yield _deflate(history, b"")
    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            running.append(pool.submit(_deflate, block, history[-_WINDOW:]))
            history = block
            if len(running) > 2 * threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)
    yield _LAST_BLOCK


def _deflate(block: bytes, history: bytes) -> bytes:
    # Primed with what came before, it loses almost nothing at the seam. A sync flush ends on a
    # whole byte without ending the stream.
    compressor = (
        zlib.compressobj(wbits=-15, zdict=history) if history else zlib.compressobj(wbits=-15)
    )
    return compressor.compress(block) + compressor.flush(zlib.Z_SYNC_FLUSH)
