import os
import pickle

import numpy as np
import pytest
from helpers import DATA, refusal

import gentxt
import net
import score_text

VERSION_1 = DATA / "version-1.npz"


def test_a_version_1_file_opens_whole(gpu):
    """Never write this file again: it stands for those that users have saved."""
    model = net.load_model(VERSION_1, gpu)
    assert (
        " ".join(model.vocab.tokens)
        == "the owl likes a dog today <eos> hen sees fox follows and moon cat <unk>"
    )
    assert (model.recipe.unit, model.recipe.seed, model.vocab.tokenizer) == (8, 1, "word")
    (row,) = score_text.score(model, ["the fox likes a hen today"])
    assert row.log_prob == pytest.approx(-17.317777, rel=1e-5)


def test_a_model_file_is_a_plain_archive(trained):
    links = [f"{link}/{part}" for link in ("l1_x", "l1_h", "l2_x", "l2_h", "l3") for part in "Wb"]
    with np.load(trained / "best.npz", allow_pickle=False) as saved:
        assert set(saved) == {"embed/W", *links, "tokens", "recipe", "tokenizer", "format_version"}
        assert saved["format_version"] == 1 and saved["l1_x/W"].shape == (64, 16)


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
        (good | {"format_version": 2}, "newer"),
        (good | {"l3/b": np.zeros(3, np.float32)}, "l3/b"),
        (good | {"l3/b": good["l3/b"] * np.nan}, "l3/b"),
        (good | {"l4/W": good["l3/W"]}, "l4/W"),
    ]:
        np.savez(path, **arrays)
        assert named in refusal(score_text, "-m", path)
    assert not os.path.exists(trap.path)
