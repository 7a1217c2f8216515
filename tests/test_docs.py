"""The docs' examples run, and what they quote is the current source."""

import dataclasses
import doctest
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from helpers import ROOT, read_log

from rnnlm.recipes import PRESETS, Recipe, flag

TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
SCRIPTS = ("net.py", "train_ptb.py", "gentxt.py", "score_text.py")


def blocks(language, page=TUTORIAL):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def shell(commands, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)}
    options = {"cwd": folder, "env": env, "capture_output": True, "encoding": "utf-8"}
    done = subprocess.run(["bash", "-ec", commands], **options)
    assert done.returncode == 0, done.stderr
    return done


def copy_scripts(folder):
    for script in SCRIPTS:
        shutil.copy(ROOT / script, folder)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """A folder after the toy run, whose model also stands in for those that take minutes."""
    folder = tmp_path_factory.mktemp("toy")
    copy_scripts(folder)
    assert shell(blocks("sh")[0], folder).stdout == blocks("text")[0]
    for name in ("result-demo", "result-quick"):
        (folder / name).symlink_to("result-toy")
    return folder


def test_the_tutorials_python_examples(toy, monkeypatch):
    monkeypatch.chdir(toy)
    examples = doctest.DocTestParser().get_doctest("".join(blocks("pycon")), {}, "tutorial", "", 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted > 20 and not failed


def test_commands_that_use_a_model(toy):
    manual = (ROOT / "docs" / "using-a-model.md").read_text(encoding="utf-8")
    for commands in blocks("sh")[1:] + blocks("sh", manual):
        assert shell(commands, toy).stdout
    model_file = (ROOT / "docs" / "model-file.md").read_text(encoding="utf-8")
    (toy / "example.py").write_text("".join(blocks("python", manual + model_file)))
    assert shell("python example.py", toy).stdout.startswith("the company said")


@pytest.mark.parametrize("quote", blocks("python"), ids=lambda quote: quote[:20])
def test_quoted_code_is_the_source(quote):
    source = (ROOT / "net.py").read_text() + (ROOT / "train_ptb.py").read_text()
    assert any(textwrap.indent(quote, " " * depth) in source for depth in (8, 12))


@pytest.mark.parametrize("number", range(len(blocks("diff"))))
def test_no_command_ignores_an_exercises_edit(number, tmp_path):
    lines = blocks("diff")[number].splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    copy_scripts(tmp_path)
    source = (tmp_path / "net.py").read_text()
    assert source.count(old) == 1
    (tmp_path / "net.py").write_text(source.replace(old, new))

    score = "tail -n 11 toy.txt | python score_text.py -m result-toy/model.npz --stream"
    done = shell(blocks("sh")[0] + score, tmp_path)
    assert done.stderr.count("going step by step") == 2
    *epochs, last = read_log(tmp_path / "result-toy" / "log.jsonl")
    curve = ", ".join(f"{record['validation_perplexity']:.2f}" for record in epochs)
    assert f"{number + 1}. Validation perplexities {curve}." in TUTORIAL
    assert float(done.stdout.split()[-1]) == pytest.approx(last["test_perplexity"], abs=1e-4)


def test_the_table_of_presets():
    page = (ROOT / "docs" / "training.md").read_text(encoding="utf-8")
    assert " | ".join(f"`{name}`" for name in PRESETS) in page
    for field in dataclasses.fields(Recipe):
        values = [str(getattr(recipe, field.name)) for recipe in PRESETS.values()]
        if set(values) != {str(field.default)}:
            cells = " | ".join(values).replace("False", "no").replace("True", "yes")
            assert f"| `{flag(field.name)}` | {cells} |" in page
