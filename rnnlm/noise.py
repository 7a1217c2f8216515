"""What a recipe may do to the links for the length of one window. None of it is in the post.

Word dropout (Gal and Ghahramani 2016) and weight dropout (Merity et al. 2017) work against learning
by heart. A changed weight is a function of the true one, which so gets its gradient.
docs/recipe.md says what each change gains.
"""

import contextlib
from collections.abc import Iterator

import numpy as np

from rnnlm.compat import Array, L, Variable, chainer, to_cpu
from rnnlm.fast.window import lookup, quick_mask
from rnnlm.model import LanguageModel


@contextlib.contextmanager
def noisy_links(model: LanguageModel, frequencies: np.ndarray, targets: Array) -> Iterator[None]:
    recipe, xp, (embedding, output) = model.recipe, model.xp, model.ends
    with contextlib.ExitStack() as restore:

        def replace(link: chainer.Link, name: str, value: object) -> None:
            if name in vars(link):
                restore.callback(setattr, link, name, getattr(link, name))
            else:
                restore.callback(delattr, link, name)
            setattr(link, name, value)

        if recipe.word_dropout:  # whole rows: a dropped word is unreadable wherever it stands
            mask = quick_mask(xp, (len(embedding.W), 1), recipe.word_dropout)

            def embed(x: Variable | Array) -> Variable:
                ids = chainer.as_array(x)
                return lookup(embedding.W, ids) * mask[ids]

            replace(embedding, "forward", embed)
        for link in model.children():
            recurrent = isinstance(link, L.Linear) and (link.name[-2:] == "_h" or link.name == "W")
            if recipe.weight_dropout and recurrent:
                replace(link, "W", link.W * quick_mask(xp, link.W.shape, recipe.weight_dropout))
        if recipe.sharpen != 1:  # undone after the window, which leaves new text softer scores
            replace(output, "W", output.W * recipe.sharpen)
        if 0 < recipe.sampled < len(frequencies) and not model.stepwise:
            sample = sample_words(frequencies, to_cpu(targets), recipe.sampled)
            # window.output finds these words on the link, and scores only them
            replace(output, "sample", [xp.asarray(array) for array in sample])
        yield


def sample_words(
    frequencies: np.ndarray, targets: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """About n words for a sampled softmax (Jean et al. 2015), and what to add to their scores.

    The softmax divides by the sum of exp(score) over all K words, which is most of a window's work.
    A sample estimates that sum if a word drawn with chance p counts 1 / p times, by a score that is
    higher by -ln p. Every target is drawn. Other words are likelier to be if they are frequent.
    """
    n = max(n, len(np.unique(targets)) * 3 // 2)
    weights = frequencies**0.75
    tickets = np.random.rand(len(weights)) / weights  # the n lowest win (Duffield et al. 2007)
    tickets[targets] = 0
    bar = np.partition(tickets, n)[n] if n < len(tickets) else np.inf
    words = np.flatnonzero(tickets < bar).astype(np.int32)
    chances = np.where(tickets[words] == 0, 1, np.minimum(1, bar * weights[words]))
    return words, -np.log(chances).astype(np.float32)
