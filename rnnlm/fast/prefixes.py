"""The log probability of each token of many sentences, reading what they share only once."""

import numpy as np

from rnnlm.compat import Variable, to_cpu
from rnnlm.fast.agreement import choose_stride
from rnnlm.fast.columns import most_rows, predict, stream_log_probs
from rnnlm.model import LanguageModel

LONG_SENTENCE = 500  # tokens: one that is longer is read alone, as a stream
FEW_SENTENCES = 3  # so are this few: a whole window reads most weights once, not once a word


def sentence_log_probs(model: LanguageModel, sentences: list[np.ndarray]) -> list[np.ndarray]:
    """ln P of each id but the first, <eos>, of each sentence, read from a zero state."""
    choose_stride(model)
    short = [k for k, ids in enumerate(sentences) if len(ids) <= LONG_SENTENCE]
    short.sort(key=lambda k: sentences[k].tobytes())  # those that begin alike become neighbours
    found: dict[int, np.ndarray] = {}
    most = most_rows(model)
    if len(short) <= FEW_SENTENCES:
        short = []
    for first in range(0, len(short), most):
        batch = short[first : first + most]
        log_probs = _side_by_side(model, [sentences[k][1:] for k in batch])
        found.update(zip(batch, log_probs, strict=True))
    return [found[k] if k in found else stream_log_probs(model, s) for k, s in enumerate(sentences)]


def _side_by_side(model: LanguageModel, sentences: list[np.ndarray]) -> list[np.ndarray]:
    """All sentences advance a word at a time, and those that began alike share a row of the batch.

    So nothing is padded, and what the candidates of an n-best list have in common is read once.
    """
    xp, K = model.xp, len(model.vocab)
    lengths = np.array([len(ids) for ids in sentences])
    ends, ids = lengths.cumsum(), np.concatenate(sentences)
    log_probs = np.empty(len(ids), np.float32)

    # For each row, its state and the word that it reads. For each unfinished sentence, its row and
    # the positions in `ids` of its next word and of its end.
    state, words = model.make_initial_state(1), np.array([model.vocab.eos])
    rows, at, end = np.zeros(len(sentences), int), ends - lengths, ends
    while len(at):
        x = xp.asarray(words[np.newaxis], np.int32)
        state, found = predict(model, x, state, xp.asarray(rows), xp.asarray(ids[at]))
        log_probs[at] = to_cpu(found)
        going = at + 1 < end
        prefixes, rows = np.unique((rows * K + ids[at])[going], return_inverse=True)
        parents, words = np.divmod(prefixes, K)
        state = {name: Variable(old.array[xp.asarray(parents)]) for name, old in state.items()}
        at, end = at[going] + 1, end[going]
    return np.split(log_probs, ends[:-1])
