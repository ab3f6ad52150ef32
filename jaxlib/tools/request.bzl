"""The targets through which a request's bases, overlays and kernels reach //jaxlib/tools."""

load(":kernel_library.bzl", "kernel_library")
load(":settings.bzl", "WHEELS")

def request(name, bases = {}, overlays = {}, headers = None, kernels = []):
    """Declares every target that //jaxlib/tools refers to. Those with no input are empty.

    Args:
      name: A target that holds them all, for `bazel query`.
      bases: The base of each wheel.
      overlays: The `wheel_overlay` targets of each wheel.
      headers: The jaxlib wheel whose FFI headers the kernels are compiled with.
      kernels: The `kernel_library` targets that go into the wheels.
    """
    public = ["//visibility:public"]
    groups = {"headers": [headers] if headers else []}
    for wheel in WHEELS:
        groups[wheel + "_base"] = [bases[wheel]] if wheel in bases else []
        groups[wheel + "_overlay"] = overlays.get(wheel, [])
    for group, srcs in groups.items():
        native.filegroup(name = group, srcs = srcs, visibility = public)
    kernel_library(name = "kernels", deps = kernels, visibility = public)
    native.filegroup(name = name, srcs = groups.keys() + ["kernels"], tags = ["manual"])
