"""What a perplexity counts, and what an unknown word costs."""

import math

import numpy as np

from ptb_data import Vocabulary


def text_perplexity(log_probs: np.ndarray, unknown: np.ndarray) -> float:
    """exp(-mean ln P) over the tokens that the model has a word for. A written <unk> is one.

    Counted as <unk>, unknown words would flatter a model that has met many, and ruin one that has
    met none.
    """
    known = ~unknown
    return float(np.exp(-log_probs.sum(dtype=np.float64, where=known) / known.sum()))


def unknown_word_share(vocab: Vocabulary) -> float:
    """ln of the share of <unk>'s probability that one unknown word gets.

    <unk> stands for many rare words: about as many as it replaced in training, and in any language
    no fewer than the model knows.
    """
    return -math.log(max(vocab.unk_count, len(vocab)))
