"""jaxlib, its CUDA wheels and jax: bases, checkouts, nightlies, patches, overlays, our layer."""
