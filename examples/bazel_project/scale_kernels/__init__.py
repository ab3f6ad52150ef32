"""Multiplies an array of float32 by a constant."""

import jax
import numpy as np


def scale(x: jax.Array, factor: float) -> jax.Array:
    call = jax.ffi.ffi_call("scale", jax.ShapeDtypeStruct(x.shape, x.dtype))
    return call(x, factor=np.float32(factor))
