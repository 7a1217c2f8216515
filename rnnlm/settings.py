"""A setting is a dataclass field that is also a flag, with a rule for its values."""

import dataclasses
import math
import numbers
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ptb_data import InputError

ACCEPTED = {int: numbers.Integral, float: numbers.Real, Path: str | os.PathLike}


class Rule(NamedTuple):
    kind: type
    wanted: str
    holds: Callable[[Any], bool] = lambda _: True

    def check(self, name: str, value: Any) -> Any:
        """The value as Python's own type, if it is one that the setting may have."""
        accepted: Any = ACCEPTED.get(self.kind, self.kind)
        if not (isinstance(value, accepted) and self.holds(value)):
            raise InputError(f"{flag(name)} must be {self.wanted}, not {value!r}")
        return self.kind(value)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def setting(default: Any, rule: Rule, help: str, *aliases: str) -> Any:
    metadata = {"rule": rule, "help": help, "aliases": aliases}
    return dataclasses.field(default=default, metadata=metadata)


def one_of(*names: str) -> Rule:
    return Rule(str, " or ".join(names), names.__contains__)


def _is_encoding(name: str) -> bool:
    try:
        "".encode(name)
    except LookupError:
        return False
    return True


COUNT = Rule(int, "1 or more", lambda n: n >= 1)
WHOLE = Rule(int, "0 or more", lambda n: n >= 0)
POSITIVE = Rule(float, "a number above 0", lambda x: 0 < x < 1e30)
NOT_NEGATIVE = Rule(float, "0 or more", lambda x: 0 <= x < math.inf)
FRACTION = Rule(float, "at least 0 and below 1", lambda x: 0 <= x < 1)
DIVISOR = Rule(float, "1 or more", lambda x: 1 <= x < math.inf)
SWITCH = Rule(bool, "true or false")
SEED = Rule(int, "from 0 to 4294967295", lambda n: 0 <= n < 2**32)
VOCAB_SIZE = Rule(int, "3 or more, or 0 for no limit", lambda n: n == 0 or n >= 3)
ENCODING = Rule(str, "the name of a text encoding", _is_encoding)
PATH = Rule(Path, "a path")
