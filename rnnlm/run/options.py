"""train_ptb.py's flags -> the options and the corpus of a new or a resumed run."""

import argparse
import dataclasses
import json
import os
import secrets
from pathlib import Path
from typing import Any

import ptb_data
from ptb_data import Corpus, InputError, Split
from rnnlm import cli, device, modelfile
from rnnlm.recipes import PRESETS, Recipe, flag

TEST_RECIPE = {"unit": 64, "epoch": 2}
TEST_TOKENS = (20_000, 2_000, 2_000)


@dataclasses.dataclass(frozen=True)
class Options:
    recipe: Recipe
    out: Path
    saved: modelfile.ModelFile | None = None  # the checkpoint to resume from
    # --resume remembers these, as well as the recipe:
    preset: str = "blog"
    data: str | None = None
    encoding: str = "utf-8"
    test: bool = False
    stepwise: bool = False
    gpu: int = -1

    def remembered(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("recipe", "out", "saved")}


def make_parser() -> cli.Parser:
    parser = cli.Parser(
        "Train a recurrent language model. With no flags: the blog post's LSTM on Penn Treebank.",
        epilog="docs/training.md has the table of presets.",
    )
    add = parser.add_argument
    add("--preset", choices=PRESETS, help="recipe to start from (default blog)")
    data = "a text file, or a folder with train.txt, valid.txt and test.txt (default: PTB)"
    add("--data", type=os.path.abspath, metavar="PATH", help=data)
    parser.add_encoding()
    add("--out", "-o", type=Path, metavar="DIR", help="output folder (default result)")
    add("--resume", "-r", type=Path, metavar="DIR", help="continue the run in this folder")
    add("--test", action="store_true", help="a trial of seconds, which the next run overwrites")
    stepwise = "go by forward_one_step: the same run, but slow"
    add("--stepwise", action=argparse.BooleanOptionalAction, help=stepwise)
    recipe = parser.add_argument_group("recipe", "These override the preset; [blog's value].")
    for field in dataclasses.fields(Recipe):
        names = filter(None, (flag(field.name), field.metadata["short"]))
        kind = field.metadata["rule"].kind
        how: dict[str, Any] = {"type": kind, "metavar": {int: "N", float: "X"}.get(kind, "NAME")}
        if kind is bool:
            how = {"action": argparse.BooleanOptionalAction}
        default = "random" if field.name == "seed" else field.default
        recipe.add_argument(*names, help=f"{field.metadata['help']} [{default}]", **how)
    parser.set_defaults(gpu=None, encoding=None, test=None, stepwise=None)  # None: not given
    return parser


def parse_options(argv: list[str] | None) -> Options:
    given = {k: v for k, v in vars(make_parser().parse_args(argv)).items() if v is not None}
    changes = {f.name: given.pop(f.name) for f in dataclasses.fields(Recipe) if f.name in given}
    if "resume" in given:
        options = _resumed(given.pop("resume"), given, changes)
    else:
        changes.setdefault("seed", secrets.randbelow(10**6))
        if "test" in given:
            changes = TEST_RECIPE | changes
        recipe = dataclasses.replace(PRESETS[given.get("preset", "blog")], **changes)
        options = Options(recipe, **{"out": Path("result"), **given})
    device.select(options.gpu)  # a missing GPU is reported before the corpus is read
    return options


def _resumed(out: Path, given: dict[str, Any], changes: dict[str, Any]) -> Options:
    if given.pop("out", out).resolve() != out.resolve():
        raise InputError("--resume continues in its own folder; drop --out")
    saved = modelfile.read(out / "model.npz") if (out / "model.npz").exists() else None
    if saved is None or "resume/run" not in saved.arrays:
        raise InputError(f"{out} holds no run to resume")
    remembered = json.loads(str(saved.arrays["resume/run"]))["options"]
    fixed = dataclasses.asdict(saved.recipe) | {k: remembered[k] for k in ("preset", "test")}
    del fixed["epoch"]
    differences = [
        f"{flag(name)} {fixed[name]}, not {value}"
        for name, value in (given | changes).items()
        if fixed.get(name, value) != value
    ]
    if differences:
        raise InputError(f"the run in {out} has {'; '.join(differences)}")
    return Options(dataclasses.replace(saved.recipe, **changes), out, saved, **remembered | given)


def load_corpus(options: Options) -> Corpus:
    """The run's corpus, once it is known that the recipe can train on it."""
    recipe, path = options.recipe, Path(options.data) if options.data else None
    corpus = ptb_data.load_corpus(
        path, recipe.tokens, options.encoding, recipe.max_vocab, recipe.min_count
    )
    if options.test:
        cut = zip(corpus[1:], TEST_TOKENS, strict=True)
        corpus = Corpus(corpus.vocab, *(Split(ids[:n], unk[:n]) for (ids, unk), n in cut))

    needed = recipe.batchsize * -(-recipe.bproplen // recipe.epoch)
    if len(corpus.train.ids) < needed:
        raise InputError(
            f"one update needs {needed} training tokens and there are {len(corpus.train.ids)}; "
            "add text, or lower --batchsize or --bproplen"
        )
    V, H, words = len(corpus.vocab), recipe.unit, recipe.batchsize * recipe.bproplen
    weights = 2 * V * H + (16 if recipe.network == "lstm" else 1) * H * H
    needed = 4 * (3 * weights + words * (2 * V + 40 * H))  # with gradients and temporaries
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > memory:
        raise InputError(
            f"{V:,} words and {H:,} units need about {needed / 1e9:,.0f} GB and this machine has "
            f"{memory / 1e9:.0f}; lower --max-vocab, --unit, --batchsize or --bproplen"
        )
    return corpus
