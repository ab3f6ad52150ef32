"""A fused RMS norm and its gradient. There is nothing to register: the wheel does that."""

import functools

import jax
import numpy as np

Residuals = tuple[jax.Array, jax.Array, jax.Array]


def rms_norm(x: jax.Array, weight: jax.Array, eps: float = 1e-6) -> jax.Array:
    """x / sqrt(mean(x * x) + eps) * weight along the last axis, in float32."""
    if x.ndim == 0 or weight.shape != x.shape[-1:]:
        raise ValueError(f"weight has the shape {weight.shape}, and x {x.shape}")
    return _rms_norm(x, weight, eps)


def _forward(x: jax.Array, weight: jax.Array, eps: float) -> tuple[jax.Array, Residuals]:
    results = (_floats(x.shape), _floats(x.shape[:-1]))
    call = jax.ffi.ffi_call("rms_norm_forward", results, vmap_method="sequential")
    y, scale = call(x, weight, eps=np.float32(eps))
    return y, (x, weight, scale)


def _backward(eps: float, residuals: Residuals, dy: jax.Array) -> tuple[jax.Array, ...]:
    x, weight, scale = residuals
    results = (_floats(x.shape), _floats(weight.shape))
    call = jax.ffi.ffi_call("rms_norm_backward", results, vmap_method="sequential")
    return tuple(call(x, weight, scale, dy))


def _floats(shape: tuple[int, ...]) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.float32)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _rms_norm(x: jax.Array, weight: jax.Array, eps: float) -> jax.Array:
    return _forward(x, weight, eps)[0]


_rms_norm.defvjp(_forward, _backward)
