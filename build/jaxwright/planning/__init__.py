"""From the command line to a plan. Nothing here uses the network or Bazel."""
