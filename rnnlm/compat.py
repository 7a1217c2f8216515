"""Chainer 7.8.1 on today's Python and NumPy. Everything else imports Chainer from here."""

import os
import sys
import types
import warnings
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).with_name("_chainer")))  # put there by setup.py
os.environ["CHAINER_CUDNN"] = "0"  # CuPy 14 has no cuDNN

# This module of Chainer's only prints warnings, and needs numpy.distutils and pkg_resources.
_environment_check = types.ModuleType("chainer._environment_check")
vars(_environment_check)["check"] = lambda: None
sys.modules[_environment_check.__name__] = _environment_check

vars(np)["sctypes"] = {"int": [np.int8, np.int16, np.int32, np.int64]}  # gone in NumPy 2
try:
    with warnings.catch_warnings(action="ignore"):  # CuPy's, about libraries that we never use
        import chainer
        import chainer.functions as F
        import chainer.links as L
        from chainer import Variable
except ModuleNotFoundError as error:
    raise ImportError(f"{error}: run pip install -r requirements.txt") from None
finally:
    del vars(np)["sctypes"]

if chainer.__version__ != "7.8.1":
    raise ImportError(f"Chainer 7.8.1 is needed; uninstall the one at {chainer.__file__}")

type Array = Any  # a NumPy or a CuPy array
type State = dict[str, Variable]

to_cpu = chainer.backends.cuda.to_cpu  # either kind of array -> NumPy's

__all__ = ["F", "L", "Array", "State", "Variable", "chainer", "to_cpu"]
