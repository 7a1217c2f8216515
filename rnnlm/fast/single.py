"""forward_one_step for one word at a time, as generation calls it."""

from collections.abc import Callable

from rnnlm.compat import Array, L, Variable, chainer
from rnnlm.fast.products import precision, repeated_product
from rnnlm.model import LanguageModel


def for_single_words(model: LanguageModel) -> LanguageModel:
    """A copy, sharing the weights, whose L.Linear links skip Chainer's graph and obey `mixed`."""
    model = model.copy("share")
    with precision(model.xp, model.mixed):
        for link in model.links():
            if type(link) is L.Linear:
                link.forward = _forward(link)
    return model


def _forward(link: L.Linear) -> Callable[[Variable], Variable]:
    times_W, b = repeated_product(link.W.array.T, rows=1), 0 if link.b is None else link.b.array

    def forward(x: Variable | Array) -> Variable:
        return Variable(times_W(chainer.as_array(x).reshape(len(x), -1), 0) + b)

    return forward
