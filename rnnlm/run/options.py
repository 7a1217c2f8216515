"""train_ptb.py's flags -> the options and the corpus of a new or a resumed run."""

import argparse
import dataclasses
import secrets
from pathlib import Path
from typing import Any

from ptb_data import Corpus, InputError, Split, load_corpus
from rnnlm import cli, device, modelfile, recipes
from rnnlm.recipes import CUTTING, PRESETS, Recipe
from rnnlm.run import limits
from rnnlm.settings import ENCODING, PATH, SWITCH, Rule, flag, one_of, setting

TEST_RECIPE = {"unit": 64, "epoch": 2}
TEST_TOKENS = {"train": 20_000, "valid": 2_000, "test": 2_000}
TEXT_SETTINGS = (*CUTTING, "max_vocab", "min_count")
SIZES = ("network", "unit", "tied")
# What --resume remembers besides the recipe
REMEMBERED = ("preset", "data", "encoding", "init_from", "test", "stepwise", "gpu", "mixed")


@dataclasses.dataclass(frozen=True)
class Options:
    recipe: Recipe
    saved: modelfile.ModelFile | None  # the checkpoint of --resume, or the model of --init-from
    preset: str | None = setting(
        None,
        one_of(*PRESETS, "auto"),
        f"{', '.join(PRESETS)} or auto (default: blog if the text contains <unk>, else auto)",
    )
    data: Path | None = setting(None, PATH, "a text file or a folder of them (default: PTB)")
    encoding: str = setting("utf-8", ENCODING, "of the text (default utf-8)")
    out: Path = setting(Path("result"), PATH, "output folder (default result)", "-o")
    resume: Path | None = setting(None, PATH, "continue the run in this folder", "-r")
    init_from: Path | None = setting(None, PATH, "start a new run from this trained model")
    test: bool = setting(False, SWITCH, "a trial of seconds, which the next run overwrites")
    stepwise: bool = setting(False, SWITCH, "go by forward_one_step: slow, and never sampled")
    gpu: int = setting(-1, Rule(int, "a whole number"), cli.GPU_HELP, "-g", "--device", "-d")
    mixed: bool = setting(False, SWITCH, cli.MIXED_HELP)

    def remembered(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in REMEMBERED}
        return {k: str(v.absolute()) if isinstance(v, Path) else v for k, v in values.items()}


RECIPE_FLAGS = {field.name: field.metadata for field in dataclasses.fields(Recipe)}
FLAGS = {f.name: f.metadata for f in dataclasses.fields(Options) if f.metadata} | RECIPE_FLAGS


def parse(argv: list[str] | None) -> dict[str, Any]:
    parser = cli.Parser(
        "Train a recurrent language model. With no flags: the blog post's LSTM on Penn Treebank.",
        epilog="docs/training.md has the table of presets.",
    )
    overrides = parser.add_argument_group(
        "recipe", "These override the preset and the text's kind."
    )
    for name, about in FLAGS.items():
        kind = about["rule"].kind
        metavar = {int: "N", float: "X", Path: "PATH"}.get(kind, "NAME")
        how: dict[str, Any] = {"type": kind, "metavar": metavar}
        if kind is bool:
            how = {"action": argparse.BooleanOptionalAction}
        group = overrides if name in RECIPE_FLAGS else parser
        group.add_argument(flag(name), *about["aliases"], help=about["help"], **how)
    return vars(parser.parse_args(argv))


def choose(flags: dict[str, Any]) -> tuple[Options, Corpus]:
    """Fill in all that the flags leave open. A flag that is None was not given."""
    if unknown := sorted(flags.keys() - FLAGS.keys()):
        raise InputError(f"there is no flag {flag(unknown[0])}")
    given = {k: FLAGS[k]["rule"].check(k, v) for k, v in flags.items() if v is not None}
    changes = {name: given.pop(name) for name in RECIPE_FLAGS if name in given}
    if "network" in changes:
        changes["network"] = changes["network"].lower()
    device.select(given.get("gpu", -1), given.get("mixed", False))  # fail before reading the text
    options, corpus = (_resumed if "resume" in given else _new)(given, changes)
    limits.check(options.recipe, corpus, options.stepwise)
    return options, corpus


def _new(given: dict[str, Any], changes: dict[str, Any]) -> tuple[Options, Corpus]:
    saved = modelfile.read(given["init_from"]) if "init_from" in given else None
    options = Options(Recipe(), saved, **given)
    if saved:
        old = vars(saved.recipe)
        sizes = {name: old[name] for name in SIZES}
        _refuse_changes(saved.path, sizes, changes)
        if not options.data and not saved.recipe.ptb_spelling:
            raise InputError(f"{saved.path} is no model of PTB; name the text with --data")
        if (changes.get("tokens", old["tokens"]) == "char") != (old["tokens"] == "char"):
            raise InputError(f"{saved.path} has --tokens {old['tokens']}, not {changes['tokens']}")
        if 0 < changes.get("max_vocab", 0) < len(saved.vocab):
            raise InputError(f"{saved.path} keeps its {len(saved.vocab)} tokens; raise --max-vocab")
        cutting = {} if "tokens" in changes else {name: old[name] for name in CUTTING}
        changes = sizes | cutting | changes
    if changes.get("ptb_spelling") and changes.get("tokens") in ("char", "mecab"):
        raise InputError(f"--ptb-spelling is for English words, not --tokens {changes['tokens']}")
    if options.test:
        changes = TEST_RECIPE | changes
    corpus = _corpus(options, changes)

    # Going on with prepared text, a model keeps its own recipe.
    if saved and corpus.prepared and not options.preset:
        name, preset = None, saved.recipe
    else:
        name = options.preset or ("blog" if corpus.prepared else "auto")
        preset = recipes.fitted(corpus, changes) if name == "auto" else PRESETS[name]
    defaults = {"seed": secrets.randbelow(10**6), "max_vocab": 0, "min_count": corpus.min_count}
    defaults |= vars(corpus.vocab.tokenizer)
    recipe = recipes.override(preset, defaults | changes, corpus.prepared)
    return dataclasses.replace(options, recipe=recipe, preset=name), corpus


def _resumed(given: dict[str, Any], changes: dict[str, Any]) -> tuple[Options, Corpus]:
    out = given["resume"]
    if given.setdefault("out", out).resolve() != out.resolve():
        raise InputError("--resume continues in its own folder; drop --out")
    saved = modelfile.read(out / "model.npz") if (out / "model.npz").exists() else None
    if saved is None or saved.run is None:
        has_model = out.is_file() or saved or (out / "best.npz").exists()
        advice = f"; --init-from {out} starts a new one from its model" if has_model else ""
        raise InputError(f"{out} holds no run to resume{advice}")
    remembered = saved.run["options"]
    fixed = vars(saved.recipe) | {name: remembered[name] for name in ("preset", "test")}
    fixed["init_from"] = remembered.get("init_from")
    del fixed["epoch"], fixed["patience"]
    if "init_from" in given:
        given["init_from"] = str(given["init_from"].absolute())
    _refuse_changes(f"the run in {out}", fixed, given | changes)

    options = Options(dataclasses.replace(saved.recipe, **changes), saved, **remembered | given)
    if options.data and not Path(options.data).exists():
        raise InputError(f"the text is not at {options.data}; name its place with --data")
    corpus = _corpus(options, vars(options.recipe))
    if corpus.checksum() != saved.run["position"]["corpus"]:
        raise InputError(
            f"the corpus differs from that of the run in {out}; give the original text with --data"
        )
    return options, corpus


def _refuse_changes(owner: str | Path, fixed: dict[str, Any], asked: dict[str, Any]) -> None:
    differences = [
        f"{flag(name)} {fixed[name]}, not {value}"
        for name, value in asked.items()
        if fixed.get(name, value) != value
    ]
    if differences:
        raise InputError(f"{owner} has {'; '.join(differences)}")


def _corpus(options: Options, settings: dict[str, Any]) -> Corpus:
    known = options.saved.vocab.tokens if options.saved else []
    settings = {name: settings[name] for name in TEXT_SETTINGS if name in settings}
    corpus = load_corpus(options.data, options.encoding, known, **settings)
    if options.test:
        for name, n in TEST_TOKENS.items():
            ids, unknown = getattr(corpus, name)
            corpus = corpus._replace(**{name: Split(ids[:n], unknown[:n])})  # type: ignore[arg-type]
    return corpus
