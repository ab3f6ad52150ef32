import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxwright.bazel import rcfile
from jaxwright.errors import UsageError


@given(st.lists(st.text(st.characters(exclude_characters="\r\n"), min_size=1)))
def test_quoted_words_split_back(words):
    assert rcfile.words_of(" ".join(map(rcfile.quote, words))) == words


def test_a_line_break_cannot_start_a_line_of_its_own():
    with pytest.raises(UsageError, match="line break"):
        rcfile.quote("--a=b\nbuild --copt=-O0")


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (["", "--jobs=2"], ("--jobs=2",)),
        (["--jobs=2 --keep_going"], ("--jobs=2", "--keep_going")),
        (["--jobs 2"], ("--jobs=2",)),
        (["-c", "dbg"], ("--compilation_mode=dbg",)),
        (["--disk_cache=/my cache#1"], ("--disk_cache=/my cache#1",)),
        (['--disk_cache="/my cache"'], ("--disk_cache=/my cache",)),
    ],
)
def test_options_as_scripts_pass_them(values, options):
    assert rcfile.split_options(values) == options


def test_a_file_as_people_save_it(tmp_path):
    (tmp_path / "more").write_text("common:ci --color no")
    (tmp_path / "rc").write_bytes(
        b"# caf\xe9\r\n\r\n  build\t--jobs=2 \\\r\n  -k # why\r\ntest --copt=x\r\n"
        b"import %workspace%/more\r\ntry-import missing\r\nbuild:ci '--a=b c'"
    )
    assert rcfile.RcOptions.read([tmp_path / "rc"], tmp_path) == rcfile.RcOptions(
        startup=[], always=["--jobs=2", "-k"], configs={"ci": ["--color=no", "--a=b c"]}
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\xef\xbb\xbfbuild -k", "byte order mark"),
        (b"import rc", "imports itself"),
        (b"import missing", "does not exist"),
    ],
)
def test_a_file_that_bazel_would_misread_is_refused(tmp_path, content, message):
    (tmp_path / "rc").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        rcfile.RcOptions.read([tmp_path / "rc"], tmp_path)
