"""What the defaults give on text as people bring it, and on text typed for a model."""

import gzip
import json
import random
import re
import subprocess
import tracemalloc

import numpy as np
import pytest
from helpers import TINY, call, read_log, refusal, start, story, train, weights

import gentxt
import net
import score_text
import train_ptb
from ptb_data import load_corpus
from rnnlm.fast import columns
from rnnlm.recipes import PRESETS, override


def book(n_lines, seed=0):
    """Prose with capitals, punctuation and a long tail of names, most of them seen once."""
    rng = random.Random(seed)
    names = (f"N{int(rng.paretovariate(0.3))}" for _ in range(n_lines))
    lines = zip(story(n_lines, seed).splitlines(), names, strict=True)
    return "".join(f"“{line.capitalize()},” said {name}.\n" for line, name in lines)


@pytest.fixture(scope="module")
def book_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("book")
    (out / "book.txt").write_text(book(400), encoding="utf-8")
    return out, *train_ptb.train(data=out / "book.txt", out=out, seed=1)


@pytest.fixture(scope="module")
def ptb_run(excerpt, tmp_path_factory):
    out = tmp_path_factory.mktemp("ptb")
    train("--data", excerpt, "--preset", "auto", "-u", 32, "-e", 4, "--seed", 1, "-o", out)
    return out


def log_probs(model, *lines):
    return [row.log_prob for row in score_text.score(model, lines)]


def test_a_book_needs_no_flags(book_run):
    out, model, log = book_run
    assert json.loads((out / "run.json").read_text())["preset"] == "auto"
    assert log[-1]["test_perplexity"] < log[-1]["frequency_perplexity"] / 3
    np.testing.assert_equal(model.embed.W.array, weights(out / "best.npz")["embed/W"])
    lines = "".join(gentxt.generate(model, "“The dog", top_k=2, seed=1)).splitlines()
    assert sum(bool(re.fullmatch(r'"The [a-z ]+," said N\d+\.', line)) for line in lines) >= 3


@pytest.mark.parametrize("min_count", [1, 2, 30, 50])
def test_unknown_words_do_not_inflate_the_perplexity(min_count, tmp_path):
    (tmp_path / "book.txt").write_text(book(60), encoding="utf-8")
    model, log = train_ptb.train(
        data=tmp_path / "book.txt", out=tmp_path, min_count=min_count, seed=1
    )
    assert log[-1]["test_unknown_rate"] > 0
    assert log[-1]["test_perplexity"] < log[-1]["frequency_perplexity"] < len(model.vocab)


@pytest.mark.parametrize("lr", [100, 1e6])
def test_a_rate_far_too_high_diverges_under_auto_too(lr, book_run, tmp_path):
    flags = "--data", book_run[0] / "book.txt", "--lr", lr, "--seed", 1, "-o", tmp_path
    assert "diverged" in refusal(train_ptb, *flags)


def test_nonsense_wins_no_ranking(ptb_run, excerpt):
    model, rng = net.load_model(ptb_run), random.Random(0)
    nonsense, real = score_text.score(model, ["xq zz qq ww ee rr", "the company said it was not"])
    assert nonsense.log_prob < real.log_prob and nonsense.perplexity > real.perplexity
    lines = (excerpt / "train.txt").read_text().splitlines()
    spoilt = []
    for words in map(str.split, lines):
        words[rng.randrange(len(words))] = "xqzz"
        spoilt.append(" ".join(words))
    assert np.greater(log_probs(model, *spoilt), log_probs(model, *lines)).mean() < 0.02
    unknown, written = log_probs(model, "the xq said", "the <unk> said")
    assert written - unknown == pytest.approx(np.log(len(model.vocab)), abs=1e-4)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("THE COMPANY SAID", "the company said"), ("<s> the company </s>", "the company"),
     ("The company didn't lose $5 million.", "the company did n't lose $ N million")],
)  # fmt: skip
def test_typed_text_for_a_model_of_ptb(typed, meant, ptb_run):
    model = net.load_model(ptb_run)
    assert log_probs(model, typed) == log_probs(model, meant)
    assert [*gentxt.generate(model, typed, seed=1)] == [*gentxt.generate(model, meant, seed=1)]


def test_a_word_known_only_in_another_case_is_that_word(book_run):
    _, model, _ = book_run
    (row,) = score_text.score(model, ['"The DOG Sees a cat," SAID n1.'])
    assert [row.log_prob] == log_probs(model, "“The dog sees a cat,” said N1.") and not row.unknown


@pytest.mark.parametrize("tokens", ["prose", "char"])
def test_stream_gives_the_test_perplexity_of_raw_text(tokens, tmp_path, capsys):
    for seed, split in enumerate(("train", "valid", "test")):
        text = book(60, seed).replace("today", "\n\n  today") + "É\n" * seed
        (tmp_path / f"{split}.txt.gz").write_bytes(gzip.compress(text.encode()))
    train("--data", tmp_path, "--tokens", tokens, "-u", 8, "-e", 2, "-o", tmp_path, "--seed", 1)
    assert ("bits per character" in capsys.readouterr().out) == (tokens == "char")
    call(score_text, "-m", tmp_path, "--stream", "--json", tmp_path / "test.txt.gz")
    row = json.loads(capsys.readouterr().out)
    assert row["perplexity"] == read_log(tmp_path / "log.jsonl")[-1]["test_perplexity"]
    assert row["unknown"] and len(row["token_log_probs"]) == row["tokens"]


def scripted_validation(monkeypatch, *losses):
    evaluate, script = train_ptb.evaluate, list(losses)

    def scripted(model, ids):
        return -np.full(len(ids) - 1, script.pop(0)) if script else evaluate(model, ids)

    monkeypatch.setattr(train_ptb, "evaluate", scripted)


def measured(path, text_file):
    test = load_corpus(text_file).test
    return np.exp(-train_ptb.evaluate(net.load_model(path), test.ids).mean())


def test_it_stops_when_validation_does_and_tests_the_best(text_file, tmp_path, monkeypatch, capsys):
    scripted_validation(monkeypatch, 3, 2, 2.5, 2)
    for flags in ([*TINY, "--data", text_file, "--patience", 2, "-o"], ["--resume"]):
        train(*flags, tmp_path)
        *epochs, last = read_log(tmp_path / "log.jsonl")
        assert (len(epochs), last["epoch"]) == (4, 2)
        assert last["test_perplexity"] == pytest.approx(measured(tmp_path, text_file))
        assert "stopped early" in capsys.readouterr().err


def test_a_reference_preset_tests_the_last_weights_and_shows_the_best(
    text_file, tmp_path, monkeypatch, capsys
):
    scripted_validation(monkeypatch, 2, 3)
    train(*TINY, "--data", text_file, "-e", 2, "-o", tmp_path)
    out, err = capsys.readouterr()
    last, best = (measured(tmp_path / name, text_file) for name in ("model.npz", "best.npz"))
    assert out.endswith(f"test perplexity: {last:.2f}\n") and abs(last - best) > 0.01
    assert f"best.npz, from epoch 1, has test perplexity {best:.2f}" in err


@pytest.mark.parametrize("preset", [*PRESETS, "auto"])
def test_each_preset_learns_at_a_small_size(preset, tmp_path):
    (tmp_path / "book.txt").write_text(book(4000), encoding="utf-8")
    flags = {"preset": preset, "unit": 32, "epoch": 3, "seed": 1}
    _, log = train_ptb.train(data=tmp_path / "book.txt", out=tmp_path, **flags)
    assert log[-1]["test_perplexity"] < 0.8 * log[-1]["frequency_perplexity"]
    assert log[-2]["lr"] < log[0]["lr"]


def test_sgd_in_place_of_muon_gets_settings_of_its_own():
    recipe = override(PRESETS["quick"], {"optimizer": "sgd", "unit": 96}, prepared=True)
    assert (recipe.lr, recipe.gradclip, recipe.weight_decay) == (0.5, 5, 4e-5)
    assert override(PRESETS["quick"], {"optimizer": "sgd", "lr": 2}, prepared=True).lr == 2


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize("epoch", [1, 2, 4, 20])
def test_a_linear_schedule_falls_under_any_epoch(epoch, prepared):
    recipe = override(PRESETS["quick"], {"epoch": epoch}, prepared)
    assert train_ptb.schedule(recipe, epoch * 1000 - 1, 1000) < 0.01


def test_a_model_no_better_than_word_frequencies_is_said_to_be_so(text_file, tmp_path, capsys):
    for lr, said in [(1e-6, True), (0.5, False)]:
        train(*TINY, "--data", text_file, "-e", 1, "--lr", lr, "-o", tmp_path / str(lr))
        assert ("no better than word frequencies" in capsys.readouterr().err) == said


def test_init_from_keeps_the_weights_and_adds_the_new_words(ptb_run, tmp_path):
    (tmp_path / "book.txt").write_text(book(300) + "A yak.\n" + book(40), encoding="utf-8")
    old, flags = net.load_model(ptb_run), {"data": tmp_path / "book.txt", "init_from": ptb_run}
    new, _ = train_ptb.train(**flags, out=tmp_path / "still", lr=1e-20, epoch=1)
    V = len(old.vocab)
    assert new.vocab.tokens[:V] == old.vocab.tokens and new.n_units == 32
    assert "owl" in new.vocab.tokens[V:] and not {"yak", "The", ","} & set(new.vocab.tokens)
    for key, array in weights(ptb_run / "best.npz").items():
        np.testing.assert_equal(weights(tmp_path / "still" / "best.npz")[key][: len(array)], array)

    _, log = train_ptb.train(**flags, out=tmp_path / "tuned", seed=1)
    assert log[-1]["test_perplexity"] < log[-1]["frequency_perplexity"] / 2
    _, again = train_ptb.train(resume=tmp_path / "tuned")
    assert again[-1]["test_perplexity"] == log[-1]["test_perplexity"]


def test_init_from_with_another_rate_keeps_the_rest_of_the_recipe(ptb_run, excerpt, tmp_path):
    model, _ = train_ptb.train(init_from=ptb_run, data=excerpt, lr=0.1, seed=1, out=tmp_path)
    assert vars(model.recipe) == vars(net.load_model(ptb_run).recipe) | {"lr": 0.1}


def test_characters_have_no_ptb_spelling(text_file, tmp_path):
    flags = "--data", text_file, "-o", tmp_path, "--tokens", "char", "--ptb-spelling"
    assert "not --tokens char" in refusal(train_ptb, *flags)


def test_what_init_from_refuses(trained, text_file, tmp_path):
    flags = "--init-from", trained, "-o", tmp_path
    assert "--data" in refusal(train_ptb, *flags)
    assert "--unit 16, not 8" in refusal(train_ptb, *flags, "--data", text_file, "-u", 8)
    assert "raise --max-vocab" in refusal(train_ptb, *flags, "--data", text_file, "--max-vocab", 5)
    train("--test", "-u", 4, "--data", text_file, "-o", tmp_path)
    assert "--tokens prose, not char" in refusal(
        train_ptb, *flags, "--data", text_file, "--tokens", "char"
    )
    assert "--init-from None" in refusal(train_ptb, "--resume", tmp_path, "--init-from", trained)
    in_place = "--init-from", tmp_path, "-o", tmp_path, "--data", text_file
    assert "holds the model of --init-from" in refusal(train_ptb, *in_place)


def test_keys_are_not_scored(trained, tmp_path, capsys):
    (tmp_path / "nbest.txt").write_text("\ufeffutt7-2 the dog\n\n<s>\n x\t the  dog\n", "utf-8")
    call(score_text, "-m", trained, "--ids", tmp_path / "nbest.txt")
    header, *rows = (line.split("\t") for line in capsys.readouterr().out.splitlines())
    assert [row[0] for row in [header, *rows]] == ["id", "utt7-2", "", "<s>", "x"]
    expected = log_probs(net.load_model(trained), "the dog", "", "", "the dog")
    assert [float(row[1]) for row in rows] == pytest.approx(expected, abs=1e-5)
    call(score_text, "-m", trained, "--ids", "--json", tmp_path / "nbest.txt")
    assert json.loads(capsys.readouterr().out.splitlines()[0])["id"] == "utt7-2"


def test_a_program_that_writes_a_line_and_waits_gets_its_answer(trained):
    with start("score_text.py", "-m", trained, "--json", stdin=subprocess.PIPE) as process:
        for line in ("the dog", "a cat sees"):
            print(line, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["tokens"] == len(line.split()) + 1


@pytest.mark.parametrize("flags", [[], ["--stream"]])
def test_a_long_line_takes_a_few_times_its_size(flags, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "MOST_FLOATS", 2**16)  # the part that does not grow
    size = (tmp_path / "line.txt").write_text("follows today likes " * 100_000)
    tracemalloc.start()
    try:
        call(score_text, "-m", trained, tmp_path / "line.txt", *flags)
        assert tracemalloc.get_traced_memory()[1] < 5 * size
    finally:
        tracemalloc.stop()
