import json
import os
import pickle
import shutil
import tracemalloc

import numpy as np
import pytest
from helpers import DATA, read_log, refusal, story, train, weights

import gentxt
import net
import score_text
from ptb_data import load_corpus
from rnnlm import modelfile

VERSION_1 = DATA / "version-1.npz"


def test_a_version_1_file_opens_whole(gpu):
    """Never write this file again: it stands for those that users have saved."""
    model = net.load_model(VERSION_1, gpu)
    assert (
        " ".join(model.vocab.tokens)
        == "the owl likes a dog today <eos> hen sees fox follows and moon cat <unk>"
    )
    assert (model.recipe.unit, model.recipe.seed, model.recipe.tokens) == (8, 1, "word")
    (row,) = score_text.score(model, ["the fox likes a hen today"])
    assert row.log_prob == pytest.approx(-17.317777, rel=1e-5)


def test_a_version_2_file_opens_whole():
    """Never write this file again either."""
    model = net.load_model(DATA / "version-2.npz")
    assert (model.recipe.tokens, model.recipe.optimizer, model.tied) == ("prose", "muon", True)
    assert (len(model.vocab), model.vocab.unk_count, model.vocab.train_tokens) == (57, 26, 1431)
    (row,) = score_text.score(model, ["“The fox likes a yak,” said N1."])
    assert row[:3] == pytest.approx((-40.013496, 12, 1), rel=1e-5)


@pytest.mark.parametrize(
    ("kind", "written", "log_prob", "curve"),
    [
        ("word", "<s> The dog </s> cat The cat a today, fox today, </s> <s> sees </s> a follows a "
         "yes. The today, The likes sees a yes. cat, dog,", -15.903895, [17.341242, 17.101394]),
        ("char", "<s> The dog ensn TyTe<ae g hs   a exf", -66.010454, [16.619194, 9.931260]),
    ],
    ids=["word", "char"],
)  # fmt: skip
def test_version_1_cuts_writes_and_resumes_as_it_did(kind, written, log_prob, curve, tmp_path):
    """The files and these figures are those of release 1.0.0."""
    model = net.load_model(shutil.copy(DATA / f"version-1-{kind}.npz", tmp_path / "model.npz"))
    assert "".join(gentxt.generate(model, "<s>  The dog ", length=25, seed=1)) == written
    (row,) = score_text.score(model, ["  <s> The dog,  yes. </s>"])
    unknown = row.unknown * np.log(len(model.vocab))
    assert row.log_prob + unknown == pytest.approx(log_prob, rel=1e-5)

    lines = (f"  <s> {line.capitalize()},  yes. </s>\n\n" for line in story(120).splitlines())
    (tmp_path / "t.txt").write_text("".join(lines) + "a yak\n")
    for _ in range(2):  # the second time from version 2
        train("--resume", tmp_path, "--data", tmp_path / "t.txt", "--tokens", kind, "-e", 2)
        *epochs, _ = read_log(tmp_path / "log.jsonl")
        assert [r["validation_perplexity"] for r in epochs] == pytest.approx(curve, rel=1e-4)


def test_a_version_1_model_of_ptb_gets_its_spelling(tmp_path):
    old, tokens = dict(np.load(VERSION_1)), load_corpus().vocab.tokens
    grown = {k: np.resize(old[k], (10_000, *old[k].shape[1:])) for k in ("embed/W", "l3/W", "l3/b")}
    np.savez(tmp_path / "ptb.npz", **old | grown | {"tokens": "\n".join(tokens)})
    vocab = net.load_model(tmp_path / "ptb.npz").vocab
    assert " ".join(vocab.cut_typed("<s> It didn't cost $5. </s>")) == "it did n't cost $ N"
    assert vocab.unk_count == load_corpus().vocab.unk_count == 45_020


def test_a_file_is_checked_before_memory_is_taken(tmp_path):
    good, path = dict(np.load(VERSION_1)), tmp_path / "big.npz"
    claims = json.dumps(json.loads(str(good["recipe"])) | {"unit": 4000})
    np.savez(tmp_path / "claims.npz", **good | {"recipe": claims})
    np.savez_compressed(path, **good, unused=np.zeros(50_000_000, np.int8))
    tracemalloc.start()
    try:
        assert "damaged" in refusal(gentxt, "-m", tmp_path / "claims.npz")
        assert net.load_model(path).n_units == 8
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_a_file_can_fill_two_models_that_share_nothing():
    saved = modelfile.read(VERSION_1)
    models = [net.make_model(saved.recipe, saved.vocab, 0) for _ in range(2)]
    for model in models:
        saved.copy_weights_to(model)
        np.testing.assert_equal(modelfile.arrays_of(model), weights(VERSION_1))
        model.l3.b.array += 1


def test_a_folder_means_its_best_model(trained, tmp_path):
    shutil.copy(trained / "model.npz", tmp_path)
    assert net.load_model(tmp_path).n_units == 16  # no epoch has ended yet
    shutil.copy(VERSION_1, tmp_path / "best.npz")
    assert net.load_model(str(tmp_path)).n_units == 8


def test_a_model_file_is_a_plain_archive(trained):
    links = [f"{link}/{part}" for link in ("l1_x", "l1_h", "l2_x", "l2_h", "l3") for part in "Wb"]
    with np.load(trained / "best.npz", allow_pickle=False) as saved:
        about = {"tokens", "recipe", "tokenizer", "unk_count", "format_version"}
        assert set(saved) == {"embed/W", *links, *about}
        assert saved["format_version"] == 2 and saved["l1_x/W"].shape == (64, 16)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_bad_files_get_a_message_and_nothing_is_unpickled(tmp_path):
    path, trap = tmp_path / "bad.npz", Trap(str(tmp_path / "unpickled"))
    assert "No such file" in refusal(gentxt, "-m", path)
    for content in (b"", b"text", VERSION_1.read_bytes()[:-99], pickle.dumps(trap)):
        path.write_bytes(content)
        assert "not a chainer-ptb model" in refusal(gentxt, "-m", path)
    good = dict(np.load(VERSION_1))
    for arrays, named in [
        ({"x": np.zeros(3)}, "not a chainer-ptb model"),
        (good | {"tokens": np.array([trap])}, "not a chainer-ptb model"),
        (good | {"recipe": '{"unit": "8"}'}, "not a chainer-ptb model"),
        (good | {"format_version": 3}, "newer"),
        (good | {"l3/b": np.zeros(3, np.float32)}, "l3/b"),
        (good | {"l3/b": good["l3/b"] * np.nan}, "l3/b"),
        (good | {"l4/W": good["l3/W"]}, "l4/W"),
    ]:
        np.savez(path, **arrays)
        assert named in refusal(score_text, "-m", path)
    assert not os.path.exists(trap.path)
