from cache_runs import cache_site, fork_servers, runner  # noqa: F401 - fixtures.
