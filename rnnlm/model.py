"""What the networks of net.py have in common."""

import functools
import sys

import numpy as np

from ptb_data import Vocabulary
from rnnlm.compat import Array, L, State, Variable, chainer
from rnnlm.fast.agreement import disagreement
from rnnlm.recipes import Recipe


class LanguageModel(chainer.Chain):
    """Subclasses define make_initial_state, forward_one_step and forward_window."""

    vocab: Vocabulary  # these two are set by net.make_model, and saved with the weights
    recipe: Recipe

    def __init__(self, n_units: int, dropout: float, tied: bool) -> None:
        super().__init__()
        self.n_units, self.dropout, self.tied = n_units, dropout, tied

    def zero_state(self, batchsize: int, *names: str) -> State:
        shape = (batchsize, self.n_units)
        return {name: Variable(self.xp.zeros(shape, np.float32)) for name in names}

    def set_ends(self, embedding: L.EmbedID, output: L.Linear) -> None:
        """Name the two links that have a row per word, and tie their weights if asked."""
        self.ends = embedding, output
        if self.tied:
            # Outside init_scope W is not registered again, so it is clipped and updated once.
            del output.W
            output.W = embedding.W

    def fill_weights(self, train: Array) -> None:
        """Seed NumPy and draw every parameter as the 2015 program does, in its order."""
        np.random.seed(self.recipe.seed)
        counts = np.bincount(train, minlength=len(self.vocab))
        # The 2015 program has no <unk> unless the text does. To keep its numbers, an <unk> that
        # training never sees takes no random numbers and starts out all but impossible.
        spare_unk = int(counts[self.vocab.unk] == 0)
        per_word = {id(param) for link in self.ends for param in link.params()}
        limit = self.recipe.init_range
        for _, param in sorted(self.namedparams()):
            drawn = param.array[: len(param) - spare_unk * (id(param) in per_word)]
            drawn[...] = self.xp.asarray(np.random.uniform(-limit, limit, drawn.shape))
        bias = self.ends[1].b
        if self.recipe.unigram_bias:
            bias.array[...] = self.xp.asarray(np.log(counts.clip(1) / len(train)))
        elif spare_unk and bias is not None:
            bias.array[-1] = -16  # exp(-16) is as small as float32 rounding

    @functools.cached_property
    def stepwise(self) -> bool:
        """Whether to go by forward_one_step, because forward_window does not give its numbers."""
        reason = disagreement(self)
        if reason:
            print(f"note: forward_window {reason}; going step by step", file=sys.stderr)
        return bool(reason)
