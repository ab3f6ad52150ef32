workspace(name = "jaxwright")

load("//jaxlib/tools:repositories.bzl", "jaxwright_repositories")

jaxwright_repositories()
