import re
import runpy
import shlex

import pytest

from jaxwright.cli import main
from jaxwright.cli.arguments import parse
from jaxwright.cli.commands import COMMANDS, VARIABLES
from jaxwright.kernels.settings import Settings
from jaxwright.request import flags
from manual import PAGES, REPOSITORY, blocks, commands, session

SHOWN = {" ".join(words): words for page in PAGES for words in commands(page)}
TYPED = (words for page in ("docs/kernels.md", "docs/plugins.md") for words, _ in session(page))
SHOWN |= {" ".join(words[1:]): words[1:] for words in TYPED if words[0] == "jaxwright"}


@pytest.mark.parametrize("words", SHOWN.values(), ids=SHOWN)
def test_each_command_is_understood(words, tmp_path, capsys):
    command, keywords = parse(words)
    needs_more = {
        "jax_source",
        "install",
        "offline",
        "kernels",
        "patch",
        "upload_url",
    } & keywords.keys()
    needs_more |= {"nightly"} & {keywords.get("base_version")}
    if command in ("build", "release") and not needs_more:
        assert main([*words, "--dry_run"]) == 0
        assert "Plan, for Python" in capsys.readouterr().out


def test_the_commands_are_found():
    assert {parse(words).command for words in SHOWN.values()} >= {
        *("audit", "build", "doctor", "fetch", "kernels", "plugin", "release", "smoke")
    }


def test_the_sample_of_kernels_toml_is_valid(tmp_path):
    (tmp_path / "kernels.toml").write_text(blocks("docs/kernel-folders.md", "toml")[0])
    assert Settings.read(tmp_path).targets["my_op"]["cuda"] == "MyOpCuda"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_reference_is_current():
    page = runpy.run_path(str(REPOSITORY / "ci/write_reference.py"))
    assert page["PAGE"].read_text() == page["text"](), "run ci/write_reference.py"


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"cache"}))
def test_a_commands_help_has_examples_that_it_understands(name, capsys):
    with pytest.raises(SystemExit):
        parse([name, "--help"])
    shown = capsys.readouterr().out
    for example in COMMANDS[name].examples:
        assert f"jaxwright {example}" in shown
        assert parse(shlex.split(example)).command == name


def test_help_opens_with_every_command(capsys):
    with pytest.raises(SystemExit):
        parse(["--help"])
    listed = [line.split()[0] for line in capsys.readouterr().out.split("\n\n")[1].splitlines()[1:]]
    assert sorted(listed) == sorted([*flags.COMMANDS, "cache", "fetch"])


def test_the_reference_has_each_variable_that_a_message_or_a_page_names():
    sources = [*PAGES, *REPOSITORY.glob("src/jaxwright/**/*.py")]
    texts = [path.read_text() for path in sources if path.name != "CONTRIBUTING.md"]
    said = r"(?:`|[Ss]et |and |or |\$)((?:JAXWRIGHT|JAXLIB)_[A-Z_]+)"
    assert {name for text in texts for name in re.findall(said, text)} <= VARIABLES.keys()
