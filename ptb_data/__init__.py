"""Text -> tokens -> ids -> batches. This package knows nothing of Chainer."""

from ptb_data.batches import batch_window
from ptb_data.corpus import Corpus, Split, load_corpus
from ptb_data.messages import InputError, say
from ptb_data.text import EOS, UNK, Tokenizer
from ptb_data.vocabulary import Vocabulary
