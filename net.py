"""The language models of the blog post. Read this file first.

Shapes: B texts side by side (the batch), H units, K words in the vocabulary, T steps.

forward_one_step defines a model. forward_window is the same for T steps at once, and much faster.
Edit the first freely: commands compare the two on a tiny model, and go step by step if they differ.
"""

from pathlib import Path

import numpy as np

from ptb_data import Corpus, Vocabulary
from rnnlm import modelfile
from rnnlm.compat import Array, F, L, State, Variable, chainer
from rnnlm.fast import window
from rnnlm.model import LanguageModel, find_network
from rnnlm.recipes import Recipe


class RNNLM(LanguageModel):
    """Two LSTM layers between an embedding and a softmax."""

    def __init__(
        self, K: int, H: int, dropout: float = 0.5, tied: bool = False, init_range: float = 0.1
    ):
        super().__init__(H, dropout, tied)
        noise = uniform(init_range)  # each link draws as it is made; this is the order of 2015
        with self.init_scope():
            self.embed = L.EmbedID(K, H, initialW=noise)
            self.l1_h = L.Linear(H, 4 * H, initialW=noise, initial_bias=noise)
            self.l1_x = L.Linear(H, 4 * H, initialW=noise, initial_bias=noise)
            self.l2_h = L.Linear(H, 4 * H, initialW=noise, initial_bias=noise)
            self.l2_x = L.Linear(H, 4 * H, initialW=noise, initial_bias=noise)
            self.l3 = L.Linear(H, K, initialW=0 if tied else noise, initial_bias=noise)
        self.set_ends(self.embed, self.l3)  # if tied, l3 uses the weights of embed

    def make_initial_state(self, batchsize: int) -> State:
        return self.zero_state(batchsize, "c1", "h1", "c2", "h2")  # (B, H) each

    def forward_one_step(
        self, x_data: Array, y_data: Array | None, state: State, train: bool = True
    ) -> tuple[State, Variable]:
        """Read the words x_data. Return the new state and the loss on the next words, y_data.

        Without y_data, return the scores y of all possible next words instead of the loss.
        """
        with chainer.using_config("train", train):  # F.dropout acts in training only
            x, t = Variable(x_data), Variable(y_data)  # (B,)
            h0 = self.embed(x)  # (B, H)
            h1_in = self.l1_x(F.dropout(h0, self.dropout)) + self.l1_h(state["h1"])  # (B, 4H)
            c1, h1 = F.lstm(state["c1"], h1_in)  # (B, H)
            h2_in = self.l2_x(F.dropout(h1, self.dropout)) + self.l2_h(state["h2"])
            c2, h2 = F.lstm(state["c2"], h2_in)
            y = self.l3(F.dropout(h2, self.dropout))  # (B, K)
        state = {"c1": c1, "h1": h1, "c2": c2, "h2": h2}
        return state, y if y_data is None else F.softmax_cross_entropy(y, t)

    def forward_window(
        self, x_data: Array, y_data: Array | None, state: State, train: bool = True
    ) -> tuple[State, Variable]:
        """T calls of forward_one_step, a layer at a time. The loss is the sum of their losses."""
        h0_all = self.embed(x_data)  # (T, B) -> (T, B, H)
        drop0, drop1, drop2 = window.dropouts(3, self.dropout if train else 0, like=h0_all)
        h1_in = window.linear(self.l1_x, drop0(h0_all))  # (T, B, 4H)
        h1_all, c1, h1 = window.lstm(h1_in, self.l1_h, state["c1"], state["h1"])
        h2_in = window.linear(self.l2_x, drop1(h1_all))
        h2_all, c2, h2 = window.lstm(h2_in, self.l2_h, state["c2"], state["h2"])
        state = {"c1": c1, "h1": h1, "c2": c2, "h2": h2}
        return state, window.output(self.l3, drop2(h2_all), y_data)


class SimpleRNN(LanguageModel):
    """The post's first model: one layer, and no gates."""

    def __init__(
        self, K: int, H: int, dropout: float = 0.0, tied: bool = False, init_range: float = 0.1
    ):
        super().__init__(H, dropout, tied)
        noise = uniform(init_range)
        with self.init_scope():
            self.U = L.EmbedID(K, H, initialW=noise)
            self.V = L.Linear(H, K, nobias=True, initialW=0 if tied else noise)
            self.W = L.Linear(H, H, nobias=True, initialW=noise)
        self.set_ends(self.U, self.V)

    def make_initial_state(self, batchsize: int) -> State:
        return self.zero_state(batchsize, "s")

    def forward_one_step(
        self, x_data: Array, y_data: Array | None, state: State, train: bool = True
    ) -> tuple[State, Variable]:
        with chainer.using_config("train", train):
            # s(t) = sigmoid(U w(t) + W s(t-1))
            s = F.sigmoid(F.dropout(self.U(x_data), self.dropout) + self.W(state["s"]))  # (B, H)
            # y(t) = softmax(V s(t)); the softmax is taken inside the loss
            y = self.V(F.dropout(s, self.dropout))  # (B, K)
        return {"s": s}, y if y_data is None else F.softmax_cross_entropy(y, y_data)

    def forward_window(
        self, x_data: Array, y_data: Array | None, state: State, train: bool = True
    ) -> tuple[State, Variable]:
        s_in = self.U(x_data)  # (T, B, H)
        drop_in, drop_out = window.dropouts(2, self.dropout if train else 0, like=s_in)
        s_all, s = window.sigmoid_rnn(drop_in(s_in), self.W, state["s"])
        return {"s": s}, window.output(self.V, drop_out(s_all), y_data)


def uniform(limit: float) -> chainer.Initializer:
    """First weights from -limit to limit: small, and unlike, or all units would learn the same."""
    return chainer.initializers.Uniform(limit) if limit else chainer.initializers.Zero()


def make_model(recipe: Recipe, vocab: Vocabulary, init_range: float) -> LanguageModel:
    network = find_network(recipe.network, globals())  # any class in this file: gru for GRU
    model = network(len(vocab), recipe.unit, recipe.dropout, recipe.tied, init_range)
    return model.complete(recipe, vocab)


def new_model(recipe: Recipe, corpus: Corpus, gpu: int = -1, mixed: bool = False) -> LanguageModel:
    """An untrained model. The seed decides its weights, and after them every dropout mask."""
    np.random.seed(recipe.seed)
    model = make_model(recipe, corpus.vocab, recipe.init_range)
    _, output = model.ends
    if recipe.unigram_bias and output.b is not None:  # not in the post; replaces the noise
        output.b.array[...] = np.log(corpus.frequencies())
    return model.place(gpu, mixed)


def load_model(path: str | Path, gpu: int = -1, mixed: bool = False) -> LanguageModel:
    """The model in a file, or the best one in a run's folder."""
    saved = modelfile.read(path)
    model = make_model(saved.recipe, saved.vocab, init_range=0)
    saved.copy_weights_to(model)
    for param in model.params():  # mixed precision keeps rounded copies, which must not go stale
        param.array.flags.writeable = not mixed
    return model.place(gpu, mixed)
