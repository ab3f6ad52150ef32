"""Chooses hash seeds under which JAX starts the plugins in other orders, as it keeps a set."""

import itertools

from jaxwright.checks.smoke.context import SmokeContext

_LIST_A_SET = "import sys; print(*set(sys.argv[1:]))"
_TRIED, _FEWEST, _MOST = 16, 2, 5  # A try takes milliseconds, and a chosen seed a process with JAX.


def telling(smoke: SmokeContext) -> list[str]:
    """With seed 0, they put each plugin both before and after each other one."""
    prober = smoke.prober
    modules = sorted({module for p in smoke.installation.of_jax for module in p.plugin_modules})

    def pairs_under(seed: int) -> set[tuple[str, str]]:
        command = [str(smoke.installation.python), "-BSc", _LIST_A_SET, *modules]
        env = {"PYTHONHASHSEED": str(seed)}
        output = (
            prober.context.output_of(command, cwd=prober.scratch, env=env) if modules[1:] else b""
        )
        return set(itertools.combinations((output or b"").decode().split(), 2))

    pairs = {seed: pairs_under(seed) for seed in range(_TRIED)}
    seen, chosen = pairs.pop(0), list[str]()
    while len(chosen) < _MOST:
        seed = max(pairs, key=lambda seed: len(pairs[seed] - seen))
        if pairs[seed] <= seen and len(chosen) >= _FEWEST:
            break
        seen |= pairs.pop(seed)
        chosen.append(str(seed))
    return chosen
