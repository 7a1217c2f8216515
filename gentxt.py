"""Write text with a trained model, by feeding each drawn word back in."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

import net
from ptb_data import EOS, InputError, say
from rnnlm import cli
from rnnlm.compat import chainer, to_cpu
from rnnlm.fast.single import for_single_words
from rnnlm.model import LanguageModel
from rnnlm.settings import POSITIVE, SEED, WHOLE


def generate(
    model: LanguageModel,
    primetext: str = "",
    length: int | None = None,
    seed: int | None = None,
    temperature: float = 1.0,
    top_k: int = 0,
    allow_unk: bool = False,
) -> Iterator[str]:
    """Pieces of text: the prompt, then `length` tokens or a few lines. `top_k=1` is greedy."""
    WHOLE.check("length", length or 0)
    WHOLE.check("top_k", top_k)
    SEED.check("seed", seed or 0)
    POSITIVE.check("temperature", temperature)
    vocab, random = model.vocab, np.random.default_rng(seed)
    prompt = cut_prompt(model, primetext)
    if unknown := [token for token in dict.fromkeys(prompt) if token not in vocab.ids]:
        say(f"note: unknown, read as <unk>: {' '.join(unknown)}")

    def draw_tokens() -> Iterator[str]:
        writer, state = for_single_words(model), model.make_initial_state(1)
        unread = list(vocab.encode([EOS, *prompt])[0])  # a sentence starts after <eos>
        while True:
            with chainer.no_backprop_mode(), chainer.using_config("type_check", False):
                for word in unread:
                    x = model.xp.full(1, word, np.int32)
                    state, y = writer.forward_one_step(x, None, state, train=False)
            scores = to_cpu(y.array)[0].astype(np.float64)  # (K,)
            if not allow_unk:
                scores[vocab.unk] = -np.inf
            unread = [draw(scores, temperature, top_k, random)]
            yield vocab.tokens[unread[0]]

    if length is None:
        drawn = a_few_lines(draw_tokens(), least=250 if model.recipe.tokens == "char" else 50)
    else:
        drawn = itertools.islice(draw_tokens(), length)
    return vocab.tokenizer.join(itertools.chain(prompt, drawn))


def cut_prompt(model: LanguageModel, primetext: str) -> list[str]:
    """The prompt's tokens. Its last line stays open."""
    *lines, last = re.split(r"\r\n|\r|\n", primetext)
    recipe, prompt = model.recipe, []
    for tokens in map(list, map(model.vocab.cut_typed, lines)):
        if tokens or recipe.layout:
            prompt += [*tokens, EOS]
    prompt += model.vocab.cut_typed(last)
    if recipe.tokens == "char" and not recipe.layout and last.strip() and last[-1].isspace():
        prompt.append(" ")  # "the " must not go on as "there"
    return prompt


def a_few_lines(tokens: Iterator[str], least: int) -> Iterator[str]:
    """Three whole lines, or more if they have under `least` tokens. A model may never end one."""
    lines = 0
    for count, token in enumerate(itertools.islice(tokens, 20 * least), start=1):
        yield token
        if token == EOS:
            lines += 1
            if lines >= 3 and count >= least:
                return


def draw(scores: np.ndarray, temperature: float, top_k: int, random: np.random.Generator) -> int:
    """An id drawn from softmax(scores / temperature), among the `top_k` best (0: all)."""
    ids = np.arange(len(scores))
    if 0 < top_k < len(scores):
        ids = np.argpartition(-scores, top_k - 1)[:top_k]
    cumulative = np.exp((scores[ids] - scores.max()) / temperature).cumsum()
    return int(ids[cumulative.searchsorted(random.random() * cumulative[-1], side="right")])


@cli.command
def main(argv: list[str] | None) -> None:
    parser = cli.Parser(__doc__)
    parser.add_model()
    add = parser.add_argument
    add("--primetext", "-p", default="", help="text to continue (default: none)")
    add("--length", type=int, help="tokens to draw, line ends included (default: a few lines)")
    add("--seed", "-s", type=int, help="for repeatable text (default: random)")
    add("--sample", type=int, default=1, help="0 or less: always take the likeliest token")
    add("--temperature", type=float, default=1.0, help="below 1 is safer, above 1 is wilder")
    add("--top-k", type=int, default=0, help="draw among this many likeliest tokens (default: all)")
    add("--allow-unk", action="store_true", help="let <unk> be drawn")
    args = parser.parse_args(argv)
    try:  # under an ASCII locale, Python leaves the bytes of an argument undecoded
        primetext = args.primetext.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise InputError("--primetext is not UTF-8") from None

    model = net.load_model(args.model, args.gpu, args.mixed)
    top_k = args.top_k if args.sample > 0 else 1
    piece = "\n"
    for piece in generate(
        model, primetext, args.length, args.seed, args.temperature, top_k, args.allow_unk
    ):
        print(piece, end="", flush=True)
    if piece != "\n":
        print()


if __name__ == "__main__":
    main()
