"""score_text.py --stream --cache, against its definition."""

import json

import numpy as np
import pytest
from helpers import call, refusal, story, untrained
from numpy.testing import assert_allclose

import net
import score_text
from rnnlm import cache, device
from rnnlm.fast.columns import stream_log_probs


def by_definition(model, ids, last_output):
    state, keys, losses, totals, found = model.make_initial_state(1), [], [], [], []
    trust = np.ones(len(cache.WEIGHTS))
    for t, (x, target) in enumerate(zip(ids[:-1], ids[1:], strict=True)):
        state, loss = model.forward_one_step(x[None], target[None], state, train=False)
        h = state[last_output].array[0] / np.linalg.norm(state[last_output].array)
        votes, p = np.zeros(len(model.vocab)), np.exp(-loss.array)
        for s in range(max(0, t - cache.SIZE), t):
            likeness = np.exp(cache.SHARPNESS * h @ keys[s])
            votes[ids[s + 1]] += likeness * losses[s] / (cache.HALF_AGE + t - s)
        totals.append(votes.sum())
        scale = cache.WEIGHTS / (np.mean(totals) or 1)
        each = (p + scale * votes[target]) / (1 + scale * votes.sum())
        found.append(np.average(each, weights=trust))
        trust = trust**cache.FADING * each
        losses.append(loss.array)
        keys.append(h)
    return np.log(found)


@pytest.mark.parametrize(("network", "last_output"), [(net.RNNLM, "h2"), (net.SimpleRNN, "s")])
@pytest.mark.parametrize(("stepwise", "stretch"), [(False, 1), (False, 7), (False, 99), (True, 7)])
def test_it_is_the_definition(network, last_output, stepwise, stretch, gpu, monkeypatch):
    monkeypatch.setattr(cache, "SIZE", 10)
    monkeypatch.setattr(cache, "STRETCH", stretch)
    np.random.seed(0)
    model, ids = untrained(network, 9, 6, 0.5, True, 1), np.random.randint(9, size=40)
    expected = by_definition(model, ids, last_output)
    model.to_device(device.select(gpu)).stepwise = stepwise
    found = cache.with_cache(model, ids, stream_log_probs(model, ids))
    assert_allclose(found, expected, rtol=1e-4)


def test_it_never_sees_the_word_to_predict(trained, monkeypatch):
    monkeypatch.setattr(cache, "STRETCH", 7)
    model = net.load_model(trained)
    ids = model.vocab.encode(story(5).split())[0]
    endings = (np.append(ids, np.int32(word)) for word in range(len(model.vocab)))
    last = [cache.with_cache(model, text, stream_log_probs(model, text))[-1] for text in endings]
    assert np.exp(last).sum() == pytest.approx(1, rel=1e-5)


def test_its_figures_have_names_of_their_own(trained, tmp_path, capsys):
    (tmp_path / "text").write_text("the owl follows a hen today\n" * 30)
    rows = []
    for flags in ([], ["--cache"]):
        call(score_text, "-m", trained, tmp_path / "text", "--stream", "--json", *flags)
        rows.append(json.loads(capsys.readouterr().out))
    assert rows[1]["perplexity_with_cache"] < rows[0]["perplexity"]
    assert not {"perplexity", "log_prob"} & set(rows[1])
    call(score_text, "-m", trained, tmp_path / "text", "--stream", "--cache")
    assert capsys.readouterr().out.startswith("log_prob_with_cache\t")
    assert "--stream" in refusal(score_text, "-m", trained, tmp_path / "text", "--cache")
