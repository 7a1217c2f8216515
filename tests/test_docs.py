"""The manual's examples run, and its tables are the source's. The tutorial has its own tests."""

import dataclasses
import re
import shutil

import pytest
from helpers import ROOT, blocks, shell, story

from ptb_data import Tokenizer
from rnnlm.recipes import PRESETS, Recipe
from rnnlm.settings import flag

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


@pytest.fixture
def checkout(trained, tmp_path):
    """The scripts, and a tiny run in place of those that take minutes."""
    for script in ROOT.glob("*.py"):
        shutil.copy(script, tmp_path)
    for name in ("result", "result-demo", "result-quick"):
        (tmp_path / name).symlink_to(trained)
    return tmp_path


def test_commands_that_use_a_model(checkout):
    for commands in blocks("sh", page("using-a-model")):
        assert shell(commands, checkout).stdout


def test_python_examples(checkout):
    code = blocks("python", page("python") + page("model-file"))
    (checkout / "example.py").write_text("".join(code))
    assert "\nthe company said" in shell("python example.py", checkout).stdout


def test_commands_for_own_text(checkout):
    (checkout / "shakespeare.txt").write_text(story(20))
    lines = "".join(blocks("sh", page("training"))).splitlines()
    wanted = [line for line in lines if re.search("shakespeare|result-words|plot", line)]
    assert shell("\n".join(wanted), checkout).stdout.count("test perplexity") == 3
    assert (checkout / "runs.png").exists()


def test_the_table_of_typed_text():
    rows = re.findall(r"^\| `([^`]+)` \| `([^`]+)` \|$", page("using-a-model"), re.MULTILINE)
    assert len(rows) == 2
    for typed, read in rows:
        assert Tokenizer(ptb_spelling=True).cut(typed) == read.split()


def test_the_table_of_presets():
    assert " | ".join(f"`{name}`" for name in PRESETS) in page("training")
    for field in dataclasses.fields(Recipe):
        values = [str(getattr(recipe, field.name)) for recipe in PRESETS.values()]
        if set(values) != {str(field.default)}:
            cells = " | ".join(values).replace("False", "no").replace("True", "yes")
            assert f"| `{flag(field.name)}` | {cells} |" in page("training")


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    text = path.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = path.parent / name if name else path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
