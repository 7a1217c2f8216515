"""What the networks of net.py have in common."""

from typing import Any, Self

import numpy as np

from ptb_data import InputError, Vocabulary
from rnnlm import device
from rnnlm.compat import Array, F, L, State, Variable, chainer
from rnnlm.recipes import Recipe

CLASS_NAMES = {"rnnlm": "lstm", "simplernn": "rnn"}  # and what --network calls them


class LanguageModel(chainer.Chain):
    """Subclasses define make_initial_state, forward_one_step and, for speed, forward_window."""

    vocab: Vocabulary  # these two are set by net.make_model, and saved with the weights
    recipe: Recipe
    stepwise: bool | None = None  # whether to go by forward_one_step; choose_stride decides
    mixed = False  # whether its products are in mixed precision

    def __init__(self, n_units: int, dropout: float, tied: bool) -> None:
        super().__init__()
        self.n_units, self.dropout, self.tied = n_units, dropout, tied

    def zero_state(self, batchsize: int, *names: str) -> State:
        shape = (batchsize, self.n_units)
        return {name: Variable(self.xp.zeros(shape, np.float32)) for name in names}

    def set_ends(self, embedding: L.EmbedID, output: L.Linear) -> None:
        """Name the two links that have a row per word, and tie their weights if asked."""
        paths = {id(link): path for path, link in self.namedlinks()}
        self.end_names = paths[id(embedding)], paths[id(output)]  # these hold in a copy too
        if self.tied:
            # Outside init_scope W is not registered again, so it is clipped and updated once.
            del output.W
            output.W = embedding.W

    @property
    def ends(self) -> tuple[L.EmbedID, L.Linear]:
        links = dict(self.namedlinks())
        return links[self.end_names[0]], links[self.end_names[1]]

    def complete(self, recipe: Recipe, vocab: Vocabulary) -> Self:
        """Note what the model is for. Links made without a size get theirs from a first step."""
        self.recipe, self.vocab = recipe, vocab
        if not hasattr(self, "end_names"):
            raise InputError(f"{type(self).__name__} must call set_ends(embedding, output layer)")
        if any(param.array is None for param in self.params()):
            self.forward_one_step(np.zeros(1, np.int32), None, self.make_initial_state(1), False)
        self.cleargrads()  # Chainer starts them as arrays of NaN
        return self

    def forward_steps(
        self, x_data: Array, y_data: Array | None, state: State, train: bool, stepwise: bool | None
    ) -> tuple[State, Variable]:
        """What forward_window returns for (T, B) words, by that method or by T single steps."""
        if not stepwise:
            return self.forward_window(x_data, y_data, state, train)
        outputs = []
        for i, x in enumerate(x_data):
            t = None if y_data is None else y_data[i]
            state, output = self.forward_one_step(x, t, state, train)
            outputs.append(output)
        return state, F.stack(outputs) if y_data is None else sum(outputs)

    def place(self, gpu: int, mixed: bool) -> Self:
        """Move to the CPU (-1) or a GPU, and choose the precision of products."""
        self.mixed = mixed
        return self.to_device(device.select(gpu, mixed))


def find_network(name: str, namespace: dict[str, Any]) -> type:
    """The class that --network names: any LanguageModel in `namespace`, in lower case."""
    networks = {
        CLASS_NAMES.get(key.lower(), key.lower()): value
        for key, value in namespace.items()
        if isinstance(value, type) and LanguageModel in value.__mro__[1:]
    }
    if name not in networks:
        raise InputError(f"net.py has no class for --network {name}, only {', '.join(networks)}")
    return networks[name]
