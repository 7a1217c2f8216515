"""A recipe is every setting that decides a run's numbers. Each field is also a flag."""

import dataclasses
import math
from typing import Any

from ptb_data import Corpus, Tokenizer
from ptb_data.text import KINDS
from rnnlm import settings as rules
from rnnlm.settings import COUNT, FRACTION, POSITIVE, SWITCH, one_of, setting


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The defaults are those of Chainer's example of 2015."""

    network: str = setting("lstm", rules.Rule(str, "a name"), "lstm, rnn, or your class in net.py")
    unit: int = setting(650, COUNT, "units in a layer", "-u")
    batchsize: int = setting(20, COUNT, "columns of text read side by side", "-b")
    bproplen: int = setting(35, COUNT, "steps in a window of truncated BPTT", "-l")
    epoch: int = setting(39, COUNT, "passes over the training text", "-e")
    patience: int = setting(0, rules.WHOLE, "stop after this many epochs without a best; 0: never")
    gradclip: float = setting(5, POSITIVE, "largest L2 norm of the gradient", "-c")
    dropout: float = setting(0.5, FRACTION, "share of activations dropped in training")
    word_dropout: float = setting(0, FRACTION, "share of the embedding's words dropped in a window")
    weight_dropout: float = setting(0, FRACTION, "the same for the recurrent weights")
    sampled: int = setting(0, rules.WHOLE, "words in the softmax of a training window; 0: all")
    sharpen: float = setting(1, POSITIVE, "factor on the output layer's weights, in training only")
    init_range: float = setting(0.1, POSITIVE, "weights start uniform within this of 0")
    optimizer: str = setting("sgd", one_of("sgd", "muon"), "sgd, or muon: Muon and RMSprop")
    lr: float = setting(1, POSITIVE, "learning rate at the start")
    steady_epochs: float = setting(6, rules.NOT_NEGATIVE, "epochs before the rate starts to fall")
    schedule: str = setting(
        "divide", one_of("divide", "linear"), "divide by --decay each epoch, or linear to 0"
    )
    decay: float = setting(1.2, rules.DIVISOR, "divisor of the rate")
    weight_decay: float = setting(0, FRACTION, "share of each weight lost per update at rate 1")
    tied: bool = setting(False, SWITCH, "the output layer uses the embedding's weights")
    unigram_bias: bool = setting(False, SWITCH, "an output bias starts at log word frequencies")
    seed: int = setting(0, rules.SEED, "seed of the weights and of dropout (default: random)")
    # How text becomes ids. Unless they are given, load_corpus chooses these from the text.
    tokens: str = setting("word", one_of(*KINDS), "prose, word, char, or mecab for Japanese")
    layout: bool = setting(False, SWITCH, "keep empty lines, and with --tokens char every space")
    markup: bool = setting(False, SWITCH, "keep <s>, Aozora's notes and Gutenberg's licence")
    ptb_spelling: bool = setting(False, SWITCH, "lower case, N for numbers, no punctuation")
    max_vocab: int = setting(0, rules.VOCAB_SIZE, "keep this many of the commonest tokens; 0: all")
    min_count: int = setting(1, COUNT, "keep tokens seen at least this often in training")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            field.metadata["rule"].check(field.name, getattr(self, field.name))


OPERATIONS = 1.6e13  # that `auto` aims at: about three minutes on two cores
CUTTING = tuple(field.name for field in dataclasses.fields(Tokenizer))

# small, medium and large are those of Zaremba, Sutskever and Vinyals (2014).
# fmt: off
PRESETS = {
    "blog":   Recipe(),
    "small":  Recipe(unit=200, bproplen=20, dropout=0, epoch=13, steady_epochs=4, decay=2),
    "medium": Recipe(init_range=0.05),
    "large":  Recipe(unit=1500, dropout=0.65, init_range=0.04, gradclip=10,
                     epoch=55, steady_epochs=14, decay=1.15),
    "rnn":    Recipe(network="rnn", unit=256, bproplen=10, dropout=0.1, init_range=0.3, lr=4,
                     gradclip=2, epoch=12, steady_epochs=4, schedule="linear", weight_decay=4e-6),
    "quick":  Recipe(unit=384, batchsize=64, bproplen=32, epoch=5, gradclip=16, dropout=0.22,
                     word_dropout=0.06, weight_dropout=0.2, sampled=2000, optimizer="muon",
                     steady_epochs=1.5, schedule="linear", weight_decay=0.0015, tied=True,
                     unigram_bias=True),
    "strong": Recipe(unit=384, batchsize=128, bproplen=32, epoch=30, gradclip=16, dropout=0.35,
                     word_dropout=0.1, weight_dropout=0.35, sampled=2000, sharpen=1.12,
                     optimizer="muon", steady_epochs=5, schedule="linear", weight_decay=0.0015,
                     tied=True, unigram_bias=True),
}
# fmt: on


def fitted(corpus: Corpus, changes: dict[str, Any]) -> Recipe:
    """The preset `auto`: as large a model, and as many epochs, as the text repays in minutes."""
    n_tokens, K = len(corpus.train.ids), len(corpus.vocab)
    tokens_per_word = 4 if corpus.vocab.tokenizer.tokens == "char" else 1
    fitting_H = 16 * min(max(round((n_tokens / tokens_per_word) ** 0.25 / 2.2), 2), 24)
    H = changes.get("unit", fitting_H)
    batchsize = changes.get("batchsize", min(math.ceil(math.sqrt(n_tokens) / 16), 64))
    sampled = max(1000, changes.get("bproplen", 32) * batchsize)
    # A token costs 6 operations a weight. The layers have 16 H^2, and 2000 stands for other work.
    epoch_cost = n_tokens * 6 * H * (16 * H + min(K, sampled) + 2000)
    epoch = changes.get("epoch", min(max(round(OPERATIONS / epoch_cost), 3), 16))
    rote_learning = math.sqrt(epoch) / 10 * H / fitting_H  # rereading invites it, as does size
    dropout = round(min(rote_learning, 0.5) / tokens_per_word, 2)
    return Recipe(
        unit=H,
        batchsize=batchsize,
        bproplen=32,
        epoch=epoch,
        patience=3,
        gradclip=16,
        dropout=dropout,
        sampled=sampled,
        init_range=float(f"{2 / math.sqrt(H):.2g}"),
        optimizer="muon",
        steady_epochs=epoch / 4,
        schedule="linear",
        weight_decay=0.0015,
        tied=changes.get("network") != "rnn",  # whose states, all positive, are unlike embeddings
        unigram_bias=True,
    )


def override(preset: Recipe, changes: dict[str, Any], prepared: bool) -> Recipe:
    """The preset with the user's changes, and with what must follow them for it to learn."""
    recipe = dataclasses.replace(preset, **changes)
    follow: dict[str, Any] = {}
    if prepared and recipe.schedule == "divide":  # the 2015 program adjusts nothing
        return recipe
    if recipe.epoch < preset.epoch:  # the rate must still fall
        follow["steady_epochs"] = round(preset.steady_epochs * recipe.epoch / preset.epoch, 2)
    if recipe.unit < preset.unit:
        # A sum of fewer terms needs larger weights to carry a signal. And a clipped update has a
        # fixed length, so among fewer weights it moves each further.
        shrink = math.sqrt(recipe.unit / preset.unit)
        follow["init_range"] = round(preset.init_range / shrink, 3)
        if recipe.optimizer == "sgd":
            follow["lr"] = round(preset.lr * shrink, 3)
    if (preset.optimizer, recipe.optimizer) == ("muon", "sgd"):  # Muon's settings would wreck it
        lr = round(math.sqrt(min(1, recipe.unit / 384)), 3)  # a rate of 1 suits 384 units
        follow |= {"gradclip": 5, "weight_decay": 4e-5, "lr": lr}
    return dataclasses.replace(preset, **follow | changes)
