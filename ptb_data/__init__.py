"""Text -> tokens -> ids -> batches. This package knows nothing of Chainer."""

from ptb_data.batches import batch_window
from ptb_data.corpus import Corpus, Split, load_corpus
from ptb_data.text import EOS, TOKENIZERS, UNK, InputError, read_lines
from ptb_data.vocabulary import Vocabulary

__all__ = [
    "EOS",
    "TOKENIZERS",
    "UNK",
    "Corpus",
    "InputError",
    "Split",
    "Vocabulary",
    "batch_window",
    "load_corpus",
    "read_lines",
]
