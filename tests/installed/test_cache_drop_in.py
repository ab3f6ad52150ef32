"""Our cache in the place of JAX's, and beside it in one folder."""

from pathlib import Path

import pytest
from packaging.version import Version

from cache_package import damaged_entries, entry_files, names
from cache_runs import TWO_DEVICES, each_release

#: The cases that pass only on stock JAX. docs/cache.md lists them.
DIFFERENCES = {
    "a_program_with_a_partitioning_rule_is_stored",
    "a_second_put_is_ignored",
    "an_entry_is_nothing_but_a_compressed_executable",
    "a_flag_for_libtpu_counts_as_one_for_xla",
}
BEFORE_0_12_2 = {"the_order_of_a_repeated_flag_counts_only_since_0_12_2"}


@each_release
@pytest.mark.parametrize("mode", ["stock", ""], ids=["stock", "ours"])
def test_what_jax_expects_of_its_own_cache(runner, release, mode):
    code = Path(__file__).with_name("jax_cases.py").read_text()
    outcome = runner(release)(code, JAXLIB_CACHE=mode, XLA_FLAGS=TWO_DEVICES)
    results = outcome.out
    assert "ResourceWarning" not in outcome.stderr
    failures = {name: error for name, error in results.items() if error}
    assert len(results) == code.count("\n@case\n")
    differences = DIFFERENCES | (BEFORE_0_12_2 if Version(release) < Version("0.12.2") else set())
    assert failures.keys() == (set() if mode else differences), "\n".join(failures.values())


@each_release
def test_a_folder_is_shared_with_stock_jax_and_neither_is_served_the_others(runner, release):
    run = runner(release)
    outcomes = [run(JAXLIB_CACHE="stock")]
    (stock_entry,) = entry_files(run.folder)
    outcomes += [run(JAXLIB_CACHE=mode) for mode in ("", "stock", "")]
    assert [(each.hits, each.stderr) for each in outcomes] == [(0, ""), (0, ""), (1, ""), (1, "")]
    assert (len(list(run.folder.iterdir())), damaged_entries(run.folder)) == (2, [])
    stock_entry.write_bytes(stock_entry.read_bytes()[:100])
    assert damaged_entries(run.folder) == [stock_entry.name]


@each_release
def test_under_a_cap_each_side_evicts_for_both(runner, release):
    """JAX 0.10 fails every write if an entry has no -atime file."""
    run, cap = runner(release), 20_000
    run.environment |= {"JAX_COMPILATION_CACHE_MAX_SIZE": cap}
    for turn, mode in enumerate(["", "stock", "", "stock"]):
        before = entry_files(run.folder)
        outcome = run(f"for size in range(1, 13): work({20 * turn} + size)", JAXLIB_CACHE=mode)
        after = entry_files(run.folder)
        assert (outcome.writes, outcome.stderr) == (12, "")
        assert not set(before) & set(after)
        assert cap / 2 < sum(path.stat().st_size for path in after) <= cap
        others = {path.name for path in run.folder.iterdir() if path not in after}
        assert others == {".lockfile", *(names.atime_name(path.name) for path in after)}


def test_an_entry_in_the_old_layout_is_a_hit(runner):
    run = runner()
    run()
    (entry,) = entry_files(run.folder)
    old = run.folder / f"jaxlib-v1/entries/{entry.name.removesuffix('-cache')}.entry"
    old.parent.mkdir(parents=True)
    entry.rename(old)
    assert (run().hits, [*run.folder.iterdir()]) == (1, [entry])
