from cache_runs import cache_site, runner  # noqa: F401 - fixtures.
