"""Train a language model by truncated backpropagation through time. Read net.py first."""

import math
from typing import Any

import numpy as np
import six

import net
from ptb_data import Corpus, batch_window
from rnnlm import cli
from rnnlm.compat import chainer, to_cpu
from rnnlm.fast import columns
from rnnlm.fast.agreement import choose_stride
from rnnlm.fast.sgd import SGD
from rnnlm.model import LanguageModel
from rnnlm.muon import Muon
from rnnlm.noise import noisy_links
from rnnlm.recipes import Recipe
from rnnlm.run import options
from rnnlm.run.run import Run


def loop(model: LanguageModel, optimizer: chainer.Optimizer, corpus: Corpus, run: Run) -> None:
    """The loop of the post. `run` does the bookkeeping: progress, logs and checkpoints."""
    recipe = model.recipe
    train_data = model.xp.asarray(corpus.train.ids)  # xp is NumPy, or CuPy on a GPU
    batchsize, bprop_len = recipe.batchsize, recipe.bproplen
    jump = len(train_data) // batchsize  # steps in an epoch
    n_steps = jump * recipe.epoch
    frequencies = corpus.frequencies()
    state = run.state  # make_initial_state's zeros, unless the run is resumed; never reset

    def an_epoch_ends_before(step: int) -> bool:
        return not run.finished and (run.epoch + 1) * jump < step

    for start in six.moves.range(run.position.step, n_steps + 1, bprop_len):
        end = start + bprop_len

        # Weights change only when a window ends, so an epoch that ends sooner is validated now.
        while an_epoch_ends_before(end):
            run.end_epoch(evaluate(model, corpus.valid.ids))
        if run.finished:
            break

        # Forward: add up the losses of bprop_len steps. Each step extends the graph.
        x_window, y_window = batch_window(train_data, batchsize, start, end)  # (T, B) each
        with noisy_links(model, frequencies, y_window):  # the recipe of 2015 has no such noise
            if model.stepwise:  # as in the post; to try an edit here, run with --stepwise
                accum_loss = chainer.Variable(model.xp.zeros((), np.float32))
                for x_batch, y_batch in zip(x_window, y_window, strict=True):  # (B,) each
                    state, loss_i = model.forward_one_step(x_batch, y_batch, state)
                    accum_loss += loss_i
            else:
                state, accum_loss = model.forward_window(x_window, y_window, state)

        # Backward through the window, then cut its graph off: the state keeps only its values.
        model.cleargrads()
        accum_loss.backward()
        accum_loss.unchain_backward()

        run.scale_rate(schedule(recipe, start, jump))
        optimizer.update()  # clips first
        run.end_window(state, accum_loss)


def make_optimizer(model: LanguageModel) -> chainer.Optimizer:
    """Any of chainer.optimizers will do. SGD is Chainer's, only faster: W -= lr * gradient."""
    recipe = model.recipe
    optimizer = SGD(recipe.lr) if recipe.optimizer == "sgd" else Muon(recipe.lr)
    optimizer.setup(model)
    optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(recipe.gradclip))
    if recipe.weight_decay and not isinstance(optimizer, Muon):  # Muon has its own
        optimizer.add_hook(chainer.optimizer_hooks.WeightDecay(recipe.weight_decay))
    return optimizer


def schedule(recipe: Recipe, start: int, jump: int) -> float:
    """The share of the first learning rate that is left in the window starting at step `start`."""
    if recipe.schedule == "divide":
        epoch = (start + recipe.bproplen - 1) // jump + 1  # as in 2015, that of its last step
        return float(recipe.decay) ** -max(0, epoch - math.ceil(recipe.steady_epochs))
    if start <= recipe.steady_epochs * jump:
        return 1.0
    return (recipe.epoch - start / jump) / (recipe.epoch - recipe.steady_epochs)  # linear


def evaluate(model: LanguageModel, ids: np.ndarray) -> np.ndarray:
    """ln P(word | all words before it) for each word but the first. Perplexity is exp(-mean).

    The text is one stream, read from a zero state and without dropout. The loop below is the
    evaluation of 2015; to try an edit of it, run with --stepwise.
    """
    if not model.stepwise:
        return columns.stream_log_probs(model, ids)  # the same numbers, faster
    words = model.xp.asarray(ids).reshape(-1, 1)  # a batch of 1
    log_probs = model.xp.empty(len(ids) - 1, np.float32)
    state = model.make_initial_state(1)
    with chainer.no_backprop_mode():
        for i in six.moves.range(len(ids) - 1):
            state, loss = model.forward_one_step(words[i], words[i + 1], state, train=False)
            log_probs[i] = -loss.array
    return to_cpu(log_probs)


def train(**flags: Any) -> tuple[LanguageModel, list[dict[str, Any]]]:
    """Run as the command does: train(preset="small", epoch=1). Returns the model and its log."""
    chosen, corpus = options.choose(flags)
    model = net.new_model(chosen.recipe, corpus, chosen.gpu, chosen.mixed)
    choose_stride(model, chosen.stepwise, train=True)  # by windows, if they give the steps' numbers
    optimizer = make_optimizer(model)
    with Run(chosen, corpus, model, optimizer) as run:  # --resume and --init-from load weights
        loop(model, optimizer, corpus, run)
        log = run.test(evaluate)
    return model, log


@cli.command
def main(argv: list[str] | None) -> None:
    train(**options.parse(argv))


if __name__ == "__main__":
    main()
