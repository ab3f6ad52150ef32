"""A hunk that has moved lands where it was written, or not at all."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jaxwright.host.context import Context
from jaxwright.jax_wheels.patches.applying import File, Tree
from jaxwright.jax_wheels.patches.reading import Patch
from patching import output_of

pytestmark = pytest.mark.processes

STEPS = ["convert", "promote", "log", "run", "cast", "check", "close", "mark"]
ABOVE = "".join(f"import m{number}\n" for number in range(5))


def function(name, **changed):
    lines = (changed.get(step, f"x = {step}(x)") for step in ("begin", *STEPS))
    return f"def {name}(x):\n" + "".join(f"  {line}\n" for line in lines) + "  return x\n\n\n"


OLD = function("twin") + function("mine")
FIXED = function("twin") + function("mine", run="x = fixed(x)")


def applied(text, options, before=OLD, after=FIXED, elsewhere=()):
    """Return the patched text, or else why the patch does not fit; and what was there already."""
    for side, content in (("a", before), ("b", after)):
        Path(side, "jax").mkdir(parents=True, exist_ok=True)
        Path(side, "jax/m.py").write_text(content)
    Path("p").write_bytes(output_of("diff", options, "a/jax/m.py", "b/jax/m.py", cwd="."))
    others = [("JAX 1.0", content.encode()) for content in elsewhere]
    tree = Tree(Context(), "JAX 2.0", lambda _: File(text.encode()), lambda *_: others)
    patch = Patch.read(Path("p"))
    outcome = tree.apply(patch, patch.diffs)
    changed = tree.changes.get("jax/m.py")
    return "".join(tree.misfits) or (changed.content.decode() if changed else text), outcome.present


# With -p, diff names the function, as Git does.
EITHER = pytest.mark.parametrize("options", ["-u", "-up"])


@EITHER
def test_a_hunk_does_not_land_in_the_twin_of_a_changed_function(options):
    new = ABOVE + function("twin") + function("mine", close="x = close(x, 2)")
    assert "the hunk for jax/m.py" in applied(new, options)[0]
    merged = (
        ABOVE + function("twin") + function("mine", close="x = close(x, 2)", run="x = fixed(x)")
    )
    assert applied(new, options, elsewhere=[OLD]) == (merged, [])


@EITHER
def test_nor_in_the_twin_of_a_function_that_is_gone(options):
    assert (
        "the hunk for jax/m.py"
        in applied(ABOVE + function("twin"), options, elsewhere=["\n" + OLD])[0]
    )


def test_the_functions_name_decides_between_twins():
    assert applied(ABOVE + OLD, "-up") == (ABOVE + FIXED, [])
    assert "more than one place" in applied(ABOVE + OLD, "-u")[0]


@EITHER
def test_a_hunk_with_one_possible_place_may_move(options):
    before, after = function("mine"), function("mine", run="x = fixed(x)")
    assert applied(ABOVE + before, options, before, after) == (ABOVE + after, [])


@EITHER
def test_a_sibling_with_the_change_does_not_make_it_present(options):
    sibling = function("twin", run="x = fixed(x)")
    before, after = sibling + function("mine"), sibling + function("mine", run="x = fixed(x)")
    text, present = applied(sibling + function("mine", log="x = log(x, 2)"), options, before, after)
    assert ("does not fit" in text, present) == (True, [])


@EITHER
def test_a_change_is_present_though_a_neighbour_differs(options):
    before, after = function("mine"), function("mine", run="x = fixed(x)")
    new = ABOVE + function("mine", run="x = fixed(x)", close="x = close(x, 2)")
    assert applied(new, options, before, after) == (new, ["jax/m.py:3"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    upstream=st.dictionaries(
        st.sampled_from(STEPS), st.sampled_from(["pass", "a\n  b"]), max_size=2
    ),
    step=st.sampled_from(STEPS),
    options=st.sampled_from(["-u", "-up"]),
    is_known=st.booleans(),
)
def test_whatever_upstream_does_the_twin_is_never_patched(upstream, step, options, is_known):
    new, fixed = (
        ABOVE + function("twin") + function("mine", **upstream),
        function("mine", **{step: "FIX"}),
    )
    text, present = applied(new, options, OLD, function("twin") + fixed, [OLD] * is_known)
    assert not present
    assert text.startswith("p, line") or "FIX" in text.partition("def mine")[2]


def test_a_hunk_that_moves_with_its_neighbour_is_in_no_doubt():
    before, after = OLD + ABOVE + "end = 1\n", FIXED + ABOVE + "end = 2\n"
    assert applied("\n" + before, "-u", before, after) == ("\n" + after, [])
