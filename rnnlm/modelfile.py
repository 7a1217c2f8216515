"""Model files: NumPy archives without pickles. docs/model-file.md has the format."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from ptb_data import InputError, Vocabulary
from rnnlm.compat import to_cpu
from rnnlm.model import LanguageModel
from rnnlm.recipes import Recipe

FORMAT_VERSION = 1


class ModelFile(NamedTuple):
    path: Path
    recipe: Recipe
    vocab: Vocabulary
    arrays: dict[str, np.ndarray]

    def copy_weights_to(self, model: LanguageModel) -> LanguageModel:
        params = {name[1:]: param for name, param in model.namedparams()}
        saved = {key for key in self.arrays if "/" in key and not key.startswith("resume/")}
        for key in sorted(saved | set(params)):
            array, param = self.arrays.get(key), params.get(key)
            if array is None or param is None or array.shape != param.shape:
                raise InputError(f"{self.path} does not fit the network in net.py: see {key}")
            if array.dtype != np.float32 or not np.isfinite(array).all():
                raise InputError(f"{self.path} is damaged: {key} is not all finite float32")
            param.array = model.xp.asarray(self.arrays.pop(key), order="C")
        return model


def read(path: str | Path) -> ModelFile:
    with open(path, "rb") as file:
        try:
            arrays = dict(np.load(file, allow_pickle=False).items())
            version = int(arrays["format_version"])
            if version <= FORMAT_VERSION:
                recipe = Recipe(**json.loads(str(arrays["recipe"])))
                vocab = Vocabulary(str(arrays["tokens"]).split("\n"), recipe.tokens)
                return ModelFile(Path(path), recipe, vocab, arrays)
        except Exception as error:  # zipfile, NumPy and json each fail in many ways
            raise InputError(f"{path} is not a chainer-ptb model file, or is damaged") from error
    raise InputError(f"{path} has format version {version}; it needs a newer chainer-ptb")


def write(path: Path, model: LanguageModel, extra: dict[str, np.ndarray] | None = None) -> None:
    arrays = {name[1:]: to_cpu(param.array) for name, param in model.namedparams()}
    arrays |= {
        "format_version": FORMAT_VERSION,
        "recipe": json.dumps(dataclasses.asdict(model.recipe)),
        "tokenizer": model.vocab.tokenizer,
        "tokens": "\n".join(model.vocab.tokens),
    }
    arrays |= extra or {}
    with replacing(path) as file:
        np.savez(file, **arrays)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file that takes the place of `path` whole, or not at all."""
    partial = path.with_name(path.name + ".partial")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; earlier saves stand") from error
    finally:
        partial.unlink(missing_ok=True)
