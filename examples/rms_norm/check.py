"""Compares the kernels with jax.numpy, on whatever device JAX chooses."""

import jax
import jax.numpy as jnp
import numpy as np
from rms_norm import rms_norm


def reference(x: jax.Array, weight: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6) * weight


random = np.random.default_rng(0)
for shape in [(7,), (3, 1000), (2, 5, 33), (0, 4)]:
    x, weight, dy = (random.normal(size=s).astype("float32") for s in (shape, shape[-1:], shape))
    forms = [jax.jit(rms_norm), *([jax.vmap(rms_norm, (0, None))] if len(shape) > 1 else [])]
    expected, expected_gradient = jax.vjp(reference, x, weight)
    for form in forms:
        found, gradient = jax.vjp(form, x, weight)
        for ours, theirs in zip(
            (found, *gradient(dy)), (expected, *expected_gradient(dy)), strict=True
        ):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
print(f"rms_norm and its gradient match jax.numpy on {jax.default_backend()}.")
