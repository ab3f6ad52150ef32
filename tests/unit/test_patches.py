"""`--patch`, and the `jax` wheel. Git, diff and the splice are real."""

import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from packaging.version import Version

import fake_bazel
from fake_wheels import VERSION_PY, base_wheel, contents_of, info_of, jax_wheel
from jaxwright import api
from jaxwright.downloads import releases
from jaxwright.downloads.locks import LockedWheel, Locks, ReleaseLock
from jaxwright.host.context import Context
from jaxwright.host.files import sha256_of
from jaxwright.jax_wheels.archives import Archives
from jaxwright.jax_wheels.patches import names
from jaxwright.jax_wheels.patches.applying import File, Tree
from jaxwright.jax_wheels.patches.reading import Patch
from jaxwright.jax_wheels.plan import PassedThrough, Unlayered
from patching import appending, output_of, unified

pytestmark = pytest.mark.processes

API, CLIENT = "jax/_src/api.py", "jaxlib/xla_client.py"
NUMBERS = "".join(f"n{number} = {number}\n" for number in range(40))
SOURCES = {
    API: NUMBERS,
    "jax/old name é.py": NUMBERS.replace("n", "m"),
    "jax/gone.py": "gone = 1\n",
    CLIENT: "_version = 7\n" + NUMBERS,
    "jaxlib/gone.py": "also_gone = 1\n",
}
FIX = unified(API, NUMBERS, NUMBERS.replace("n5 = 5", "n5 = 'fixed'"))
IN_ONE_FOLDER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def write(files, root="."):
    for name, text in files.items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_bytes(text.encode() if isinstance(text, str) else text)


def bases(files=SOURCES, version="0.10.2", folder="bases"):
    of = {top: {n: t for n, t in files.items() if n.startswith(top)} for top in ("jax/", "jaxlib/")}
    jax_wheel(folder, version, of["jax/"])
    base_wheel(folder, version=version, files={**of["jaxlib/"], "jaxlib/native.so": None})


@pytest.fixture
def build(workspace, monkeypatch):
    fake_bazel.install(monkeypatch.setattr)
    bases()

    def run(*patches, command=api.build, **flags):
        write(files := {f"{number}.patch": text for number, text in enumerate(patches, 1)})
        return command(patch=list(files), base_wheels="bases", python_version="3.11", **flags)

    return run


def sources_in(result):
    files = {n: c.decode("latin-1") for w in result.wheels for n, c in contents_of(w.path).items()}
    return {n: text for n, text in files.items() if n in SOURCES or "new" in n}


def git(*arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *arguments]
    subprocess.run(command, cwd="new", check=True, capture_output=True)


@pytest.fixture
def history():
    """The trees old/ and new/, and two commits between them. Returns what the wheels will hold."""
    write(SOURCES | {"docs/a.md": "a\n"}, "old")
    shutil.copytree("old", "new")
    git("init")
    git("add", ".")
    git("commit", "-m", "start")
    first = {API: NUMBERS.replace("n5 = 5", "n5 = 'first'"), "jax/sub/new.py": "new = 1"}
    write(first | {"docs/a.md": "b\n", "docs/a.png": b"\0\1", "tests/a_test.py": "t\n"}, "new")
    git("add", ".")
    git("commit", "-m", "One\n\n--- a line of prose\n+++ and another")
    last = {API: first[API].replace("first", "second"), CLIENT: SOURCES[CLIENT] + "-- x\n"}
    write(last, "new")
    git("mv", "jax/old name é.py", "jax/new name é.py")
    git("rm", "jax/gone.py", "jaxlib/gone.py")
    git("commit", "-am", "Two")
    return first | last | {"jax/new name é.py": SOURCES["jax/old name é.py"]}


def as_windows_saves(patch):
    return b"\xef\xbb\xbf" + patch.replace(b"\n", b"\r\n").removesuffix(b"\r\n")


@pytest.mark.parametrize(
    ("command", "folder", "saved"),
    [
        ("git diff HEAD~2", "new", bytes),
        ("git diff --no-prefix --no-renames --binary HEAD~2", "new", bytes),
        ("git format-patch --stdout HEAD~2", "new", bytes),
        ("git format-patch --stdout HEAD~2", "new", as_windows_saves),
        ("git log --reverse -p HEAD~2..", "new", lambda patch: patch.replace(b"\n \n", b"\n\n")),
        ("diff -ruN -x .git old new", ".", bytes),
        ("diff -ruN -x .git ../old .", "new", as_windows_saves),
    ],
)
def test_each_kind_of_patch_gives_the_same_wheels(build, history, command, folder, saved):
    patch = saved(output_of(*command.split(), cwd=folder))
    result = build(patch)
    assert sources_in(result) == history
    assert "left out, as in no wheel: docs/a.md, docs/a.png, tests/a_test.py" in result.notes[0]
    assert not result.warnings

    bases(history)
    result = build(patch)
    assert result.warnings == ("1.patch can be dropped: JAX 0.10.2 has all of it already.",)
    assert sources_in(result) == history


def test_diff_without_the_new_files_is_refused_only_if_they_matter(build, history):
    with pytest.raises(api.UsageError, match=r"jax/gone.py cannot be patched.*diff -ruN"):
        build(output_of("diff", "-ru", "old", "new", cwd="."))
    shutil.copytree("old", "mine")
    write({API: history[API], "jax/__pycache__/a.pyc": "", "docs/b.md": ""}, "mine")
    assert sources_in(build(output_of("diff", "-ru", "old", "mine", cwd=".")))[API] == history[API]


def test_a_copy_is_of_the_file_before_its_commit(build, history):
    git("reset", "--hard", "HEAD~2")
    write({API: NUMBERS + "more = 1\n", "jax/new.py": NUMBERS}, "new")
    git("add", ".")
    patch = output_of("git", "diff", "--cached", "-C", cwd="new")
    assert b"copy from" in patch
    assert sources_in(build(patch))["jax/new.py"] == NUMBERS


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("/builds/ci/team/jax/jax/_src/api.py", API),
        ("jax-0.10.2/jaxlib/tools/a.py", "jaxlib/tools/a.py"),
        ("b/third_party/jax/jax/_src/api.py", API),
        ("b/examples/ffi/jax/a.py", "examples/ffi/jax/a.py"),
        ("jax/docs/a.md", "docs/a.md"),
        ("jax/experimental/tests/a.py", "jax/experimental/tests/a.py"),
        ("b/setup.py", "setup.py"),
    ],
)
def test_the_repository_is_found_in_a_path(name, path):
    assert names.in_repository(name) == path


def test_jax_is_built_only_while_something_changes_it(build):
    result = build(FIX)
    jaxlib, jax = result.wheels
    namespace = {}
    exec(contents_of(jax.path)["jax/version.py"], namespace)
    assert (namespace["__version__"], namespace["__version_info__"]) == (jax.version, (0, 10, 2))
    assert "patches" not in info_of(jaxlib.path, "jaxwright.json")
    assert not api.audit("dist").exit_status

    write({"mine/jax/new.py": "x = 1\n"})
    assert "jax/new.py" in sources_in(build(overlay="mine"))
    assert [wheel.name for wheel in build().wheels] == ["jaxlib"]
    assert not list(Path("dist").glob("jax-*"))
    assert [wheel.name for wheel in build(wheels="jax").wheels] == ["jax"]


def test_an_editable_jax_loses_a_patch_that_is_dropped(build):
    build(FIX, editable=True)
    assert "fixed" in Path("dist/jax", API).read_text()
    build(editable=True)
    assert Path("dist/jax", API).read_text() == NUMBERS


@pytest.mark.parametrize("suffix", [None, "+mine", ".post1", ".dev3"])
def test_jax_and_jaxlib_resolve_together(build, suffix):
    build(FIX, version_suffix=suffix)
    assert {c.id: c.status for c in api.audit("dist").checks}["set.versions"] == "pass"


def test_a_release_lists_each_patch_by_hash(build):
    result = build(
        FIX, appending(CLIENT, SOURCES[CLIENT], "x = 1"), command=api.release, smoke=False
    )
    statement = json.loads(Path("dist/provenance.intoto.json").read_text())
    inputs = statement["predicate"]["buildDefinition"]["resolvedDependencies"]
    for wheel, name in zip(result.wheels, ("2.patch", "1.patch"), strict=True):
        digest = sha256_of(Path(name))
        assert {"name": f"the patch {name}", "digest": {"sha256": digest}} in inputs
        components = json.loads(info_of(wheel.path, "sboms/jaxwright.cdx.json"))["components"]
        patches = [c for c in components if c["name"].endswith(".patch")]
        assert [(c["name"], c["hashes"][0]["content"]) for c in patches] == [(name, digest)]
    pin = f"Requires-Dist: jaxlib=={result.wheels[0].version}\n"
    assert pin in info_of(result.wheels[1].path, "METADATA")


def test_a_patched_wheel_is_a_base_that_remembers(build):
    removal = unified("jaxlib/gone.py", SOURCES["jaxlib/gone.py"], "")
    build(FIX + removal.replace("b/jaxlib/gone.py", "/dev/null"))
    shutil.rmtree("bases")
    shutil.copytree("dist", "bases")
    jaxlib, jax = build(appending(API, NUMBERS, "more = 1")).wheels
    assert len(json.loads(info_of(jax.path, "jaxwright.json"))["patches"]) == 2
    assert json.loads(info_of(jaxlib.path, "jaxwright.json"))["removed"] == ["jaxlib/gone.py"]
    assert "gone.py" not in info_of(jaxlib.path, "jaxwright-base.json")


def test_the_hunks_that_the_base_has_are_passed_over(build):
    both = NUMBERS.replace("n5 = 5", "n5 = 'fixed'").replace("n30 = 30", "n30 = 0")
    result = build(FIX, unified(API, NUMBERS, both))
    assert sources_in(result)[API] == both
    assert result.warnings == (
        f"Part of 2.patch can be dropped: JAX 0.10.2 already has the change to {API}:3.",
    )


def test_a_hunk_that_is_there_is_not_applied_again_to_similar_lines(build):
    block = "a\nb\nc\nold\nd\ne\nf\n"
    before = NUMBERS + block + NUMBERS + block + "end\n"
    bases({API: (after := before.replace("old", "new", 1))})
    result = build(unified(API, before, after))
    assert sources_in(result)[API] == after
    assert "can be dropped" in result.warnings[0]


def test_a_part_for_a_wheel_that_is_not_built_is_not_dropped_in_silence(build):
    patch = appending("jax_plugins/cuda/__init__.py", "# the base's own\n", "x = 1")
    assert "jax-cuda-pjrt is not being built" in build(patch).warnings[0]
    base_wheel("bases", "jax-cuda12-pjrt")
    (wheel,) = build(patch, wheels="jax-cuda-pjrt").wheels
    assert contents_of(wheel.path)["jax_plugins/xla_cuda12/_upstream.py"].endswith(b"x = 1\n")
    assert "has no effect" in build(appending("docs/a.md", "a\n", "b")).warnings[0]


@pytest.mark.parametrize("path", ["jaxlib/a.pyi", "jax/_src/internal_test_util/a.py"])
def test_a_stub_or_test_helper_that_the_base_does_not_ship_is_left_out(build, path):
    result = build(FIX + appending(path, "a\n", "b"))
    assert f"1.patch: JAX 0.10.2 ships no {path}." in result.notes
    assert "fixed" in sources_in(result)[API]


NATIVE = appending("jaxlib/BUILD", "a\n", "b") + appending("jaxlib/pjit.cc", "a\n", "b")


@pytest.mark.parametrize(
    ("patch", "said"),
    [
        (FIX.replace("n4 = 4", "n4 = 44"), rf"1.patch, line 3: the hunk for {API}:3 does not fit"),
        (FIX.replace("api.py", "other.py"), "has no jax/_src/other.py"),
        (unified(API, "", "x\n").replace(f"a/{API}", "/dev/null"), f"has another {API}"),
        (FIX + NATIVE, "jaxlib/pjit.cc, jaxlib/BUILD in 1.patch needs a source build"),
        (FIX.replace("/jax/", "/"), "changes _src/api.py, which is in no wheel"),
        (FIX[:-10], "line 11: the hunk of line 3 is cut short"),
        (FIX + "+one more\n", "longer than its header says"),
        (FIX.replace("_src", "../.."), "not a path inside the repository"),
        (f"--- a/{API}\n+++ b/{API}\n@@ -3,0 +4 @@\n+x\n", "without -U0"),
        (f"diff --cc {API}\n", "a merge's diff"),
        (f"diff --git a/{API} b/{API}\nindex 1..2\nGIT binary patch\n", "it is binary"),
        ("diff --git a/jax/a.py b/jax/a.py\nnew file mode 120000\n", "it is a link"),
        ("<!DOCTYPE html><p>Sign in</p>", "holds no unified diff"),
        (FIX.encode("utf-16"), "save it as UTF-8"),
    ],
    ids=range(14),
)
def test_a_patch_that_cannot_be_applied_makes_no_wheel(build, patch, said):
    with pytest.raises(api.UsageError, match=said):
        build(patch)
    assert not Path("dist").exists()


def test_an_overlay_may_not_hide_a_patch(build):
    write({f"mine/{API}": NUMBERS})
    with pytest.raises(api.UsageError, match=r"would hide what 1\.patch does"):
        build(FIX, overlay="mine")


def test_gits_settings_and_a_repository_around_the_cache_change_nothing(build, monkeypatch):
    write({".gitconfig": "[apply]\nwhitespace=error\n[core]\nautocrlf=true", "new/a": ""})
    write({"new/.gitattributes": "* text eol=crlf"})
    git("init")
    monkeypatch.setenv("JAXWRIGHT_CACHE_DIR", "new/cache")
    assert sources_in(build(appending(API, NUMBERS, "x = 1 ")))[API] == NUMBERS + "x = 1 \n"


def test_a_dry_run_tries_the_patch_and_leaves_nothing(build):
    assert "Patch: 1.patch" in build(FIX, command=api.plan).text
    with pytest.raises(api.UsageError, match="does not fit"):
        build(FIX.replace("n4 = 4", "n4 = 44"), command=api.plan)
    assert not Path("cache").exists()


LINES = st.lists(st.sampled_from(["a", "b", "", " ", "-- c", "++ d", "@@ -1 +1 @@", "\\ e"]))
TEXTS = st.builds(
    lambda lines, end: ("\n".join(lines) + end).encode(), LINES, st.sampled_from(["", "\n"])
)


@IN_ONE_FOLDER
@given(before=TEXTS, after=TEXTS)
def test_what_diff_writes_turns_one_text_into_the_other(tmp_path, before, after):
    write({f"old/{API}": before, f"new/{API}": after + b"x" * (before == after)})
    write({"p": output_of("diff", "-ru", "old", "new", cwd=".")})
    tree, patch = Tree(Context(), "", lambda _: File(before)), Patch.read(Path("p"))
    tree.apply(patch, patch.diffs)
    assert tree.changes == {API: File(Path("new", API).read_bytes())}


@IN_ONE_FOLDER
@given(st.data())
def test_a_damaged_patch_is_read_or_refused(data):
    lines = f'diff --git "a/\\303" b/x\nrename from \\\nrename to "\\x"\n{FIX}'.splitlines(True)
    write({"p": "".join(data.draw(st.lists(st.sampled_from(lines), max_size=6))) + FIX})
    try:
        outcome = Patch.read(Path("p")).diffs[-1].path
    except api.UsageError as error:
        outcome = error.message.partition(",")[0]
    assert outcome in (API, "p")


def test_a_lock_without_jax_still_serves(monkeypatch, tmp_path):
    version, notes = Version("0.10.2"), []
    old = Locks.read([Path(__file__).parent / "stored/schema-1"])
    jax = LockedWheel("jax-0.10.2-py3-none-any.whl", "0" * 64)
    monkeypatch.setattr(releases, "look_up", lambda *_: ReleaseLock("0.10.2", "", "", (jax,)))
    for _ in range(2):  # The second time it is in the cache folder.
        local = SimpleNamespace(python=None, locks=old, lock_folders=[tmp_path / "cache/locks"])
        archives = Archives(Context(), Context(), local, dry_run=False)
        lock = archives.lock_with_jax(version)
        notes += archives.notes
        assert lock.wheels == (*old.release(version).wheels, jax)
    assert [note.rpartition("run: ")[2] for note in notes] == ["jaxwright lock 0.10.2"]


@pytest.fixture
def checkout(tree, tmp_path):
    """The tree, with bases for jax too."""
    commit = f"_git_hash = '{tree.git('rev-parse', 'HEAD')}'"
    version = {"jax/version.py": VERSION_PY.format(release="0.10.2") + commit}
    tree.bases.append(jax_wheel(tmp_path, files=version))
    return tree


def test_native_code_is_compiled_in_a_copy_of_the_checkout(checkout):
    write(
        {"p": appending("jaxlib/jit.cc", (checkout.root / "jaxlib/jit.cc").read_text(), "int x;")}
    )
    checkout.write("jaxlib/gpu/solver.cc")

    def state():
        return {path: path.read_bytes() for path in checkout.root.rglob("*") if path.is_file()}

    before = state()
    assert checkout.compiled("--patch=p") == "jaxlib kernels"
    assert checkout.three("--patch=p").checkout.copied_from == checkout.root
    assert {p: c for p, c in state().items() if p.name != "index"}.items() <= before.items()
    assert state().keys() == before.keys()
    with pytest.raises(api.UsageError, match=r"jaxlib/jit\.cc in p needs a source build"):
        checkout.three("--patch=p", "--from_source=none")


def test_with_a_checkout_python_is_still_not_compiled(checkout):
    new = unified("jax/new.py", "", "x = 1\n").replace("a/jax/new.py", "/dev/null")
    write({"p": new + appending("jaxlib/init.py", "# the base's own\n", "x = 1")})
    checkout.write("jax/mine.py")
    (one,) = checkout.three("--patch=p").sets
    laid_over = {r.key.name: [f.installed_path for f in r.overlay] for r in one.on_bases}
    assert laid_over["jax"] == [".patches.json", "jax/mine.py", "jax/new.py"]
    assert laid_over["jaxlib"] == [".patches.json", "jaxlib/__init__.py"]
    assert (type(one.wheels[-1]), one.checkout_targets) == (Unlayered, [])

    checkout.write("jax/version.py")
    assert type(checkout.three("--patch=p").sets[0].wheels[-1]) is PassedThrough


@pytest.mark.parametrize("options", ["", "--reverse", "--oneline"])
def test_git_log_is_applied_oldest_first_or_refused(build, history, options):
    log = ["git", "log", "-p", *options.split()]
    assert sources_in(build(output_of(*log, "HEAD~2..", cwd="new"))) == history
    git("reset", "--hard", "HEAD~2")
    write({API: NUMBERS + "taken_back = 1\n"}, "new")
    git("commit", "-am", "A change")
    git("revert", "--no-edit", "HEAD")
    patch = output_of(*log, "HEAD~2..", cwd="new")
    if options == "--oneline":
        with pytest.raises(api.UsageError, match="which of its commits came first"):
            build(patch)
    else:
        assert sources_in(build(patch))[API] == NUMBERS


def test_every_patch_that_does_not_fit_is_named(build):
    other = unified(CLIENT, SOURCES[CLIENT], SOURCES[CLIENT].replace("n9 = 9", "x"))
    with pytest.raises(api.UsageError, match=r"(?s)1\.patch.*2\.patch.*patch rebase 0\.10\.2"):
        build(FIX.replace("n4 = 4", "n4 = 44"), other.replace("n8 = 8", "n8 = 88"))


@pytest.mark.parametrize(
    "patch",
    [appending("jax_plugins/cuda/__init__.py", "a\n", "b"), appending("docs/a.md", "a\n", "b")],
)
def test_no_release_goes_out_without_a_patch(build, patch):
    with pytest.raises(api.UsageError, match=r"2\.patch"):
        build(FIX, patch, command=api.release, smoke=False)
    assert not Path("dist").exists()


def test_patches_under_build_alone_stop_a_release(build):
    Path("jaxwright.toml").write_text('[build]\npatch = ["fix.patch"]\n')
    with pytest.raises(api.UsageError, match=r"fix\.patch under \[build\] alone"):
        api.release(base_wheels="bases", smoke=False)
    Path("jaxwright.toml").write_text('[build]\npatch = ["fix.patch"]\n[release]\npatch = []')
    assert api.release(base_wheels="bases", smoke=False, python_version="3.11").wheels


def test_the_provenance_leaves_out_a_patch_that_changed_nothing(build):
    build(FIX, FIX + "\n", command=api.release, smoke=False)
    assert "the patch 2.patch" not in Path("dist/provenance.intoto.json").read_text()
