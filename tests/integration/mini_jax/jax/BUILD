load("//jaxlib/tools:wheel.bzl", "string_flag")

exports_files(glob(["*.py"]))

string_flag(
    name = "build_jaxlib",
    build_setting_default = "true",
)
