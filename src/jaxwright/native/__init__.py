"""Native code that users bring: folders of XLA FFI kernels, and PJRT libraries."""
