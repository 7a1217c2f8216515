"""Train a language model by truncated backpropagation through time. Read net.py first."""

import numpy as np
import six

import net
from ptb_data import Corpus, Split, batch_window
from rnnlm import cli, evaluation
from rnnlm.compat import Variable, chainer
from rnnlm.fast.sgd import SGD
from rnnlm.model import LanguageModel
from rnnlm.run.options import load_corpus, parse_options
from rnnlm.run.run import Run


def train(model: LanguageModel, corpus: Corpus, run: Run) -> None:
    """The loop of the post. `run` does the bookkeeping: progress, logs and checkpoints."""
    recipe = model.recipe
    optimizer = SGD().setup(model)
    optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(recipe.gradclip))
    optimizer.add_hook(chainer.optimizer_hooks.WeightDecay(recipe.weight_decay))
    train_data = model.xp.asarray(corpus.train.ids)  # xp is NumPy, or CuPy on a GPU
    batchsize, bprop_len = recipe.batchsize, recipe.bproplen
    jump = len(train_data) // batchsize  # steps in an epoch
    n_steps = jump * recipe.epoch
    state = run.state  # make_initial_state's zeros, unless the run is resumed; never reset

    for start in six.moves.range(run.position.step, n_steps + 1, bprop_len):
        end = start + bprop_len

        # Weights change only when a window ends, so an epoch that ends sooner is validated now.
        while run.epoch < recipe.epoch and (run.epoch + 1) * jump < end:
            run.end_epoch(evaluate(model, corpus.valid))
        if end > n_steps:
            break

        # Forward: add up the losses of bprop_len steps. Each step extends the graph.
        x_window, y_window = batch_window(train_data, batchsize, start, end)  # (T, B) each
        if model.stepwise:
            accum_loss: Variable = 0
            for x_batch, y_batch in zip(x_window, y_window, strict=True):  # (B,) each
                state, loss_i = model.forward_one_step(x_batch, y_batch, state)
                accum_loss += loss_i
        else:
            state, accum_loss = model.forward_window(x_window, y_window, state)

        # Backward through the window, then cut its graph off: the state keeps only its values.
        model.cleargrads()
        accum_loss.backward()
        accum_loss.unchain_backward()

        optimizer.lr = recipe.learning_rate(start, jump)
        optimizer.update()
        run.end_window(state, accum_loss)

    run.end(evaluate(model, corpus.test))


def evaluate(model: LanguageModel, split: Split) -> np.ndarray:
    """ln P(word | all words before it) for each word but the first. Perplexity is exp(-mean).

    The split is one stream, read from a zero state and without dropout.
    """
    return evaluation.stream_log_probs(model, split.ids)


@cli.command
def main(argv: list[str] | None) -> None:
    options = parse_options(argv)
    corpus = load_corpus(options)
    model = net.make_model(options.recipe, corpus.vocab, options.gpu)
    with Run(options, model, corpus) as run:  # fills the weights at random, or from a checkpoint
        train(model, corpus, run)


if __name__ == "__main__":
    main()
