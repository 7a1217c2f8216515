"""A recipe is every setting that decides a run's numbers. Each field is also a flag."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ptb_data import TOKENIZERS, InputError


class Rule(NamedTuple):
    """The values that a setting may have."""

    kind: type
    wanted: str
    holds: Callable[[Any], bool]

    def check(self, name: str, value: object) -> None:
        kinds = (int, float) if self.kind is float else self.kind
        if not (isinstance(value, kinds) and self.holds(value)):
            raise InputError(f"{flag(name)} must be {self.wanted}, not {value}")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def one_of(*names: str) -> Rule:
    return Rule(str, " or ".join(names), names.__contains__)


COUNT = Rule(int, "1 or more", lambda n: n >= 1)
WHOLE = Rule(int, "0 or more", lambda n: n >= 0)
POSITIVE = Rule(float, "a number above 0", lambda x: 0 < x < 1e30)
FRACTION = Rule(float, "at least 0 and below 1", lambda x: 0 <= x < 1)
DIVISOR = Rule(float, "1 or more", lambda x: 1 <= x < math.inf)
SWITCH = Rule(bool, "true or false", lambda _: True)
SEED = Rule(int, "from 0 to 4294967295", lambda n: 0 <= n < 2**32)
VOCAB_SIZE = Rule(int, "3 or more, or 0 for no limit", lambda n: n == 0 or n >= 3)


def _setting(default: Any, rule: Rule, help: str, short: str = "") -> Any:
    return dataclasses.field(default=default, metadata={"rule": rule, "help": help, "short": short})


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The defaults are the blog post's."""

    network: str = _setting("lstm", one_of("lstm", "rnn"), "lstm, or rnn for the simple RNN")
    unit: int = _setting(650, COUNT, "units in a layer", "-u")
    batchsize: int = _setting(20, COUNT, "columns of text read side by side", "-b")
    bproplen: int = _setting(35, COUNT, "steps in a window of truncated BPTT", "-l")
    epoch: int = _setting(39, COUNT, "passes over the training text", "-e")
    gradclip: float = _setting(5, POSITIVE, "largest L2 norm of the gradient", "-c")
    dropout: float = _setting(0.5, FRACTION, "share of activations dropped in training")
    init_range: float = _setting(0.1, POSITIVE, "weights start uniform within this of 0")
    lr: float = _setting(1, POSITIVE, "learning rate at the start")
    steady_epochs: int = _setting(6, COUNT, "epochs before the rate starts to fall")
    schedule: str = _setting(
        "divide", one_of("divide", "linear"), "divide by --decay each epoch, or linear to 0"
    )
    decay: float = _setting(1.2, DIVISOR, "divisor of the rate")
    weight_decay: float = _setting(0, FRACTION, "share of each weight lost per update at rate 1")
    tied: bool = _setting(False, SWITCH, "the output layer uses the embedding's weights")
    unigram_bias: bool = _setting(False, SWITCH, "output bias starts at log word frequencies")
    tokens: str = _setting("word", one_of(*TOKENIZERS), "word, char, or mecab for Japanese")
    max_vocab: int = _setting(0, VOCAB_SIZE, "keep this many tokens, most frequent first; 0: all")
    min_count: int = _setting(1, COUNT, "keep tokens seen at least this often in training")
    seed: int = _setting(0, SEED, "seed of the weights and of dropout")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            field.metadata["rule"].check(field.name, getattr(self, field.name))
        if self.unigram_bias and self.network == "rnn":
            raise InputError("--unigram-bias needs --network lstm: the simple RNN has no bias")

    def learning_rate(self, start: int, jump: int) -> float:
        """The rate of the window that starts at step `start`, when an epoch is `jump` steps."""
        if self.schedule == "linear" and start > self.steady_epochs * jump:
            return self.lr * (self.epoch - start / jump) / (self.epoch - self.steady_epochs)
        epochs_done = (start + self.bproplen - 1) // jump  # as in 2015: by the window's last step
        divisions = max(0, epochs_done + 1 - self.steady_epochs) * (self.schedule == "divide")
        return self.lr * float(self.decay) ** -divisions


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
    "quick":  Recipe(unit=384, dropout=0.3, epoch=9, steady_epochs=4, schedule="linear",
                     weight_decay=4e-5, tied=True, unigram_bias=True),
}
# fmt: on
