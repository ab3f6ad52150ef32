"""Finding, configuring and running Bazel."""
