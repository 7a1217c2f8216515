"""Model files: NumPy archives without pickles. docs/model-file.md has the format."""

import dataclasses
import json
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ptb_data import UNK, InputError, Tokenizer, Vocabulary, ptb
from rnnlm import saving
from rnnlm.compat import chainer
from rnnlm.model import LanguageModel
from rnnlm.recipes import CUTTING, Recipe

FORMAT_VERSION = 2
MOST_INFLATION = 30  # of a compressed array; weights and tokens stay far below it


class ModelFile(NamedTuple):
    path: Path
    recipe: Recipe
    vocab: Vocabulary
    run: dict[str, Any] | None  # what --resume needs besides arrays, if this is a checkpoint
    arrays: dict[str, np.ndarray]

    def copy_weights_to(self, model: LanguageModel) -> None:
        """If the model has more words than the file, the rows of those stay as they are."""
        weights, new_words = arrays_of(model), len(model.vocab) - len(self.vocab)
        per_word = {id(param) for link in model.ends for param in link.params()}
        grown = {name[1:] for name, param in model.namedparams() if id(param) in per_word}
        saved = {key for key in self.arrays if "/" in key and not key.startswith("resume/")}
        for key in sorted(saved | set(weights)):
            old, new = self.arrays.get(key), weights.get(key)
            if new is not None and key in grown:
                new = new[: len(new) - new_words]
            if old is None or new is None or old.shape != new.shape:
                raise InputError(f"{self.path} does not fit the network in net.py: see {key}")
            if old.dtype != new.dtype or not np.isfinite(old).all():
                raise InputError(f"{self.path} is damaged: {key} is not all finite {new.dtype}")
            new[...] = old
        chainer.serializers.NpzDeserializer(weights).load(model)  # on a GPU, those were copies


def arrays_of(owner: chainer.Link | chainer.Optimizer) -> dict[str, np.ndarray]:
    """All that Chainer would save of it, on the CPU."""
    serializer = chainer.serializers.DictionarySerializer()
    serializer.save(owner)
    return serializer.target


def write(path: Path, model: LanguageModel, extra: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "recipe": json.dumps(dataclasses.asdict(model.recipe)),
        "tokenizer": model.vocab.tokenizer.tokens,
        "tokens": "\n".join(model.vocab.tokens),
        "unk_count": [model.vocab.unk_count, model.vocab.train_tokens],
        **arrays_of(model),
        **extra,
    }
    with saving.replacing(path) as file:
        np.savez(file, **arrays)


def read(path: str | Path) -> ModelFile:
    """A model file, or the best model in a run's folder."""
    path = Path(path)
    if path.is_dir():
        path /= "best.npz" if (path / "best.npz").exists() else "model.npz"
    try:
        with open(saving.newest(path), "rb") as file:
            arrays = _load(file)
        version = int(arrays["format_version"])
        if version <= FORMAT_VERSION:
            return _interpret(path, version, arrays)
    except Exception as error:  # zipfile, NumPy and json each fail in many ways
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        raise InputError(f"{path} is not a chainer-ptb model file, or is damaged") from error
    raise InputError(f"{path} has format version {version}; it needs a newer chainer-ptb")


def _load(file: BinaryIO) -> dict[str, np.ndarray]:
    archive: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
    members = archive.zip.infolist()
    kept = [m.filename for m in members if m.file_size <= MOST_INFLATION * m.compress_size + 2**16]
    return {name.removesuffix(".npy"): np.asarray(archive[name]) for name in kept}


def _interpret(path: Path, version: int, arrays: dict[str, np.ndarray]) -> ModelFile:
    recipe, tokens = json.loads(str(arrays["recipe"])), str(arrays["tokens"]).split("\n")
    run = json.loads(str(arrays["resume/run"])) if "resume/run" in arrays else None
    if version == 1:
        _migrate_version_1(recipe, tokens, run, arrays)
    # A network will be built to the sizes that the file claims, so it must have weights to match.
    K, H = len(tokens), recipe["unit"]
    if sum(array.size for array in arrays.values()) < H * (H + K) / 8:  # a reader's may be lean
        raise ValueError("too few weights")
    tokenizer = Tokenizer(**{name: recipe[name] for name in CUTTING})
    vocab = Vocabulary(tokens, tokenizer)
    vocab.unk_count, vocab.train_tokens = map(int, arrays["unk_count"])
    return ModelFile(path, Recipe(**recipe), vocab, run, arrays)


def _migrate_version_1(
    recipe: dict[str, Any], tokens: list[str], run: dict[str, Any] | None, arrays: dict[str, Any]
) -> None:
    """Version 1 kept all markup and no layout, and noted neither PTB nor <unk>'s count."""
    is_ptb = recipe["tokens"] == "word" and ptb.all_from_ptb(tokens)
    recipe |= {"layout": False, "markup": not is_ptb, "ptb_spelling": is_ptb}
    met_unk = tokens[-1] != UNK or recipe["min_count"] > 1 or recipe["max_vocab"] == len(tokens)
    all_ptb = is_ptb and len(tokens) == 10_000
    arrays["unk_count"] = np.array([45_020, 929_589] if all_ptb else [int(met_unk), 1])
    if run:
        run["optimizer"] = "SGD"
        for record in run["position"]["log"]:
            if (known := record.pop("validation_perplexity_known", None)) and not met_unk:
                record["validation_perplexity"] = known
