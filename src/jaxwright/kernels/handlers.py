"""Finds the handlers in compiled objects, and gives each its target name."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.wheel import elf

# XLA_FFI_DEFINE_HANDLER_SYMBOL(F, ...) keeps a static called `handler` inside the C function F.
# Unlike a search of the text, that sees through comments, #if and the user's own macros.
_STATIC_IN_HANDLER = re.compile(r"_ZZ+([0-9]+)(\w+)7handler")

# What jaxlib and its plugins register, and what XLA rewrites before it looks a target up.
_TAKEN = re.compile(
    r"""(lapack|(cu|hip)(hybrid|solver|sparse)?)_.*|(cu|hip)blas_\w+_batched|blas_.trsm.*|cudnn_rnn.*
    |(xla_(ffi|buffer|python)_|mosaic_gpu|__|xla\.|stablehlo\.|mhlo\.).*|cpu_\w+_ffi
    |tridiagonal_solve_perturbed_ffi|dce_sink|shape_assertion|annotate_device_placement
    |tpu_custom_call|triton_kernel_call.*|Sharding|CustomSPMDPartitioning|InspectSharding
    |SPMDFullToShardShape|SPMDShardToFullShape|(Approx)?TopK|Eigh|Qr|LuDecomposition|Pin|Unpin
    |ProductOfElementaryHouseholderReflectors|LayoutConstraint|(Allocate|Create)Buffer
    |MoveTo(Host|Device)|PadToStatic|SliceToDynamic""",
    re.VERBOSE,
)
_HOW_TO_DEFINE = (
    "Use XLA_FFI_DEFINE_HANDLER_SYMBOL. If a .cc file holds a CUDA handler, list it under "
    "`cuda_sources` in kernels.toml."
)


@frozen
class CompiledFolder:
    name: str
    objects: Mapping[Path, str]  # The source that each is from.
    named: Mapping[str, str]  # The handlers that kernels.toml gives target names to.
    require_handler: bool = True


def is_taken_by_jax(target: str) -> bool:
    return bool(_TAKEN.fullmatch(target))


def handlers_of(folders: Iterable[CompiledFolder], suffix: str) -> dict[str, str]:
    """The handler of each target. `suffix` is that of the sources, for messages."""
    handlers: dict[str, str] = {}
    origins: dict[tuple[str, str], str] = {}
    for folder in folders:
        for target, symbol, origin in _targets_in(folder, suffix):
            for key in (("handlers", symbol), ("targets", target)):
                earlier = origins.setdefault(key, origin)
                is_alias = key[0] == "handlers" and earlier == origin
                if not is_alias and (earlier != origin or target in handlers):
                    raise UsageError(
                        f"Two {key[0]} are called {key[1]}: in {earlier} and {origin}."
                    )
            if is_taken_by_jax(target):
                raise UsageError(
                    f"The target name {target}, in {origin}, is one that JAX uses or keeps.",
                    "Rename the handler, or give it another target name in kernels.toml.",
                )
            handlers[target] = symbol
    if not handlers:
        raise UsageError(f"The {suffix} files define no handler.", _HOW_TO_DEFINE)
    return dict(sorted(handlers.items()))


def _targets_in(folder: CompiledFolder, suffix: str) -> Iterator[tuple[str, str, str]]:
    found: list[tuple[str, str]] = []
    for path, source in folder.objects.items():
        symbols, origin = elf.defined_symbols(path), f"{folder.name}/{source}"
        matches = filter(None, map(_STATIC_IN_HANDLER.fullmatch, symbols))
        by_macro = {match[2][: int(match[1])] for match in matches}
        for symbol in sorted((by_macro | set(folder.named.values())) & symbols.keys()):
            if not symbols[symbol]:
                raise UsageError(
                    f"The handler {symbol} in {origin} is hidden.",
                    "Drop -fvisibility=hidden: nothing but the handlers is exported in any case.",
                )
            found.append((symbol, origin))

    symbols_found = sorted({symbol for symbol, _ in found})
    for target, symbol in folder.named.items():
        if symbol not in symbols_found:
            raise UsageError(
                f"{folder.name} gives {target} the handler {symbol}, "
                f"which no {suffix} file defines.",
                f"They define: {', '.join(symbols_found) or 'none'}.",
            )
    if folder.require_handler and not found:
        raise UsageError(f"The {suffix} files in {folder.name} define no handler.", _HOW_TO_DEFINE)
    for symbol, origin in found:
        targets = [target for target, named in folder.named.items() if named == symbol]
        yield from ((target, symbol, origin) for target in targets or [symbol])
