workspace(name = "jaxwright")

load("//jaxlib/tools:environment.bzl", "wheel_environment")

wheel_environment(name = "wheel_environment")
