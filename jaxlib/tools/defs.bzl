"""The rules for other projects. See docs/bazel.md."""

load(":kernel_library.bzl", _kernel_library = "kernel_library")
load(":kernel_wheel.bzl", _kernel_wheel = "kernel_wheel")

kernel_library = _kernel_library
kernel_wheel = _kernel_wheel
