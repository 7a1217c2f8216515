"""Real runs on all of PTB against the reference table. docs/results.md explains the bands."""

import dataclasses

import numpy as np
import pytest
from helpers import ROOT, read_log, start
from reference import REFERENCE

import net
import train_ptb
from ptb_data import load_corpus
from rnnlm.recipes import PRESETS

LOGS = ROOT / "docs" / "logs"


def follow(preset, gpu, out, epochs=None):
    """Train as a user would, and check each result line as it comes."""
    reference, log = REFERENCE[preset], LOGS / f"{preset}.jsonl"
    records = read_log(log) if log.exists() else []
    curve = [record["validation_perplexity"] for record in records if "lr" in record]
    if epochs and epochs > len(curve):
        pytest.fail(f"{len(curve)} epochs of {preset} are recorded, not {epochs}")
    flags = "--preset", preset, "--seed", 1, "--gpu", gpu, "--out", out
    with start("train_ptb.py", *flags, stderr=None) as process:
        try:
            for epoch, line in enumerate(process.stdout, start=1):
                print(line, end="")
                found = float(line.split()[-1])
                if line.startswith("test"):
                    assert found == pytest.approx(reference.expected, rel=reference.band)
                    return
                if epoch <= len(curve):
                    assert found == pytest.approx(curve[epoch - 1], rel=reference.band_after(epoch))
                if epoch == epochs:
                    return
        finally:
            process.kill()
    pytest.fail("the run ended early")


def test_one_real_epoch_of_small(tmp_path):
    follow("small", -1, tmp_path, epochs=1)


@pytest.mark.reference
def test_against_the_table(pytestconfig, tmp_path):
    option = pytestconfig.getoption
    gpu = -1 if option("gpu") is None else option("gpu")
    if not option("model"):
        return follow(option("preset"), gpu, tmp_path, option("epochs"))
    model, corpus = net.load_model(option("model"), gpu), load_corpus()
    presets = {recipe: name for name, recipe in PRESETS.items()}
    preset = presets.get(dataclasses.replace(model.recipe, seed=0, ptb_spelling=False))
    assert preset and model.vocab.tokens == corpus.vocab.tokens, "not a preset's model of PTB"
    found = np.exp(-train_ptb.evaluate(model, corpus.test.ids).mean(dtype=float))
    assert found == pytest.approx(REFERENCE[preset].expected, rel=REFERENCE[preset].band)


@pytest.mark.parametrize("preset", PRESETS)
def test_the_table_the_logs_and_the_docs_agree(preset):
    reference, log = REFERENCE[preset], LOGS / f"{preset}.jsonl"
    logged = read_log(log)[-1].get("test_perplexity") if log.exists() else None
    assert reference.measured == (logged and round(logged, 2))
    page = (ROOT / "docs" / "results.md").read_text(encoding="utf-8").splitlines()
    row = next(line for line in page if line.startswith(f"| `{preset}`"))
    assert str(reference.published) in row
    assert (f"{reference.measured:.2f}" if logged else "not ") in row
    if logged:
        *_, validation, test = read_log(log)
        minutes = f"| {round(test['seconds'] / 60)} min |"
        assert f"| {validation['validation_perplexity']:.2f} |" in row and minutes in row
        readme = (ROOT / "README.md").read_text(encoding="utf-8").splitlines()
        row = next(line for line in readme if line.startswith(f"| `{preset}`"))
        assert f"**{logged:.2f}** | {reference.published}" in row and minutes in row
