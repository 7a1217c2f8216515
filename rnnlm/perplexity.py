"""What a perplexity counts, and what an unknown word costs."""

import math

import numpy as np

from ptb_data import Vocabulary

LEARNT_UNK = 0.01  # of the training text


def counts_unknown(vocab: Vocabulary) -> bool:
    """Whether unknown words count as <unk> in a text's perplexity, or are left out.

    A model that has hardly met <unk> takes it to be impossible, so counting it would inflate the
    figure. One that has met it often keeps much probability for it, so leaving it out would.
    """
    return vocab.unk_count >= LEARNT_UNK * vocab.train_tokens


def text_perplexity(vocab: Vocabulary, log_probs: np.ndarray, unknown: np.ndarray) -> float:
    """exp(-mean ln P): the figure that training reports, chooses by, and --stream gives again."""
    counted = ~unknown | counts_unknown(vocab)
    return float(np.exp(-log_probs.sum(dtype=np.float64, where=counted) / counted.sum()))


def unknown_word_share(vocab: Vocabulary) -> float:
    """ln of the share of <unk>'s probability that one unknown word gets.

    <unk> stands for many rare words: about as many as it replaced in training, and in any language
    no fewer than the model knows.
    """
    return -math.log(max(vocab.unk_count, len(vocab)))
