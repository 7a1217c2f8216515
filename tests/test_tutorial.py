"""The tutorial's examples and exercises run, and what it quotes is the current source."""

import doctest
import re
import runpy
import shutil
import textwrap

import numpy as np
import pytest
from helpers import ROOT, blocks, shell

import net
from ptb_data import load_corpus
from rnnlm import modelfile
from rnnlm.recipes import Recipe

TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
SCRIPTS = ("net.py", "train_ptb.py", "gentxt.py", "score_text.py")
DECIMAL = r"\d+\.\d+"


# Writes toy.txt, and defines the command `toy`
SET_UP = blocks("sh", TUTORIAL)[0].split("toy --out")[0]
EXERCISES = re.findall(r"Run `(toy [^`]*)`\.\n\n```diff\n(.*?)^```", TUTORIAL, re.DOTALL | re.M)
ANSWERS = re.findall(r"^\d\. Validation perplexities (.*?)\. ", TUTORIAL, re.MULTILINE)
SCORE = "\ntail -n 11 toy.txt | python score_text.py --model result-edit --stream"  # the test part


def copy_scripts(folder, diff=""):
    """Copy the scripts with the diff applied. Each of its hunks must fit in exactly one place."""
    sources = {script: (ROOT / script).read_text() for script in SCRIPTS}
    for hunk in filter(None, diff.split("@@\n")):
        lines = hunk.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        (script,) = [name for name, source in sources.items() for _ in range(source.count(old))]
        sources[script] = sources[script].replace(old, new)
    for script, source in sources.items():
        (folder / script).write_text(source)


def decimals(text):
    return [float(number) for number in re.findall(DECIMAL, text)]


def assert_near(found, quoted):
    """Another processor may round the last digit the other way."""
    assert decimals(found) == pytest.approx(decimals(quoted), abs=0.011)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """A folder after the toy runs, and their output. Its result-quick is small and untrained."""
    folder = tmp_path_factory.mktemp("toy")
    copy_scripts(folder)
    done = shell(
        "".join(block for block in blocks("sh", TUTORIAL) if "result-toy" in block), folder
    )
    (folder / "result-quick").mkdir()
    model = net.new_model(Recipe(unit=8, tied=True, init_range=1), load_corpus())
    modelfile.write(folder / "result-quick" / "best.npz", model, {})
    return folder, done


def test_the_toy_runs(toy):
    _, done = toy
    quoted = "".join(blocks("text", TUTORIAL)[:2])
    assert re.sub(DECIMAL, "", done.stdout) == re.sub(DECIMAL, "", quoted)
    assert_near(done.stdout, quoted)
    assert "step by step" not in done.stderr
    assert re.search(r"parameters (\S+)", done.stderr)[1] in TUTORIAL


def test_the_python_examples(toy, monkeypatch):
    monkeypatch.chdir(toy[0])
    examples = doctest.DocTestParser().get_doctest(
        "".join(blocks("pycon", TUTORIAL)), {}, "tutorial", "", 0
    )
    for example in examples.examples:
        if "quick" in example.source and example.want:  # only the trained model prints the same
            example.want = "".join(f"{line.split()[0]} ...\n" for line in example.want.splitlines())
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert attempted > 20 and not failed


def test_the_commands_for_the_quick_model(toy):
    commands = [block for block in blocks("sh", TUTORIAL) if "result-toy" not in block]
    assert commands
    for block in commands:
        done = shell(block, toy[0])
        assert done.stdout and not done.stderr  # no note of an unknown word


@pytest.mark.parametrize("quote", blocks("python", TUTORIAL), ids=lambda quote: quote[:20])
def test_quoted_code_is_the_source(quote):
    source = (ROOT / "net.py").read_text() + (ROOT / "train_ptb.py").read_text()
    assert any("\n" + textwrap.indent(quote, " " * depth) in source for depth in (4, 8, 12, 16))


@pytest.mark.parametrize("number", range(1, len(blocks("diff", TUTORIAL)) + 1))
def test_an_exercise(number, tmp_path):
    command, diff = EXERCISES[number - 1]
    copy_scripts(tmp_path, diff)
    done = shell(SET_UP + command + SCORE, tmp_path)
    *epochs, test, _, score = done.stdout.splitlines()
    assert_near(" ".join(epochs), ANSWERS[number - 1])
    assert_near(score.split()[-1], test)
    assert re.search(r"parameters (\S+)", done.stderr)[1] in TUTORIAL or "GRU" in diff
    if "Adam" in diff:  # SGD learns little at this rate, so the numbers show that the edit counts
        assert "step by step" not in done.stderr
    else:
        assert done.stderr.count("going step by step") == 2


def test_stepwise_in_the_class_shows_an_edit_that_the_comparison_cannot_see(toy, tmp_path):
    spy = (
        "             h0 = self.embed(x)  # (B, H)\n"
        '+            if self.n_units == 64: print("seen")\n'
    )
    docstring = f'     """{net.RNNLM.__doc__}"""\n'
    score = f"echo 犬 | python score_text.py --model '{toy[0] / 'result-toy'}'"
    copy_scripts(tmp_path, spy)
    assert "seen" not in shell(score, tmp_path).stdout
    copy_scripts(tmp_path, f"{spy}@@\n{docstring}+    stepwise = True\n")
    assert "seen" in shell(score, tmp_path).stdout


@pytest.mark.parametrize("name", ["gates", "gradient"])
def test_a_figure_is_drawn(name, toy, tmp_path):
    shutil.copy(ROOT / "docs" / "figures.py", tmp_path)
    shell(f"python figures.py {name} '{toy[0] / 'result-quick'}'", tmp_path)
    assert (tmp_path / f"{name}.png").stat().st_size and f"]({name}.png)" in TUTORIAL


def test_the_gates_drawn_are_those_that_the_model_uses(toy):
    model = net.load_model(toy[0] / "result-toy")
    ids = np.arange(5, dtype=np.int32)
    gates = runpy.run_path(str(ROOT / "docs" / "figures.py"))["read_gates"](model, ids)
    state = model.make_initial_state(1)
    for step, x in enumerate(ids[:, None]):
        i, f, o = (gates[name][step] for name in ("input", "forget", "output"))
        a = np.tanh((model.l1_x(model.embed(x)) + model.l1_h(state["h1"])).array[:, 0::4])
        c = f * state["c1"].array + i * a
        state, _ = model.forward_one_step(x, None, state, train=False)
        np.testing.assert_allclose(state["h1"].array, o * np.tanh(c), atol=1e-5)
