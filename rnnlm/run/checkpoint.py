"""What a run needs, besides its weights, in order to go on later."""

import dataclasses
import json
from typing import Any

import numpy as np

from ptb_data import InputError
from rnnlm import modelfile
from rnnlm.compat import State, Variable, chainer, to_cpu
from rnnlm.run.options import Options


@dataclasses.dataclass
class Position:
    corpus: str  # its checksum
    step: int = 0  # the first step of the next window
    seconds: float = 0.0
    loss_sum: float = 0.0  # of the mean losses of this epoch's windows
    windows: int = 0
    rate: float = 0.0  # of the last update
    log: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # a record per epoch


def pack(
    options: Options, optimizer: chainer.Optimizer, state: State, position: Position
) -> dict[str, Any]:
    """Arrays that go into the file of the weights, so that no crash can leave them out of step."""
    _, key, *rest = np.random.get_state()
    run = {
        "options": options.remembered(),
        "position": vars(position),
        "random": rest,
        "optimizer": type(optimizer).__name__,
    }
    arrays: dict[str, Any] = {"run": json.dumps(run), "random_key": key}
    arrays |= {f"state/{name}": to_cpu(variable.array) for name, variable in state.items()}
    if any(param.update_rule.state for param in optimizer.target.params()):  # SGD has none
        arrays |= {f"optimizer/{k}": array for k, array in modelfile.arrays_of(optimizer).items()}
    return {f"resume/{name}": array for name, array in arrays.items()}


def restore(saved: modelfile.ModelFile, optimizer: chainer.Optimizer) -> tuple[State, Position]:
    """Bring back the optimizer and the random numbers. Returns the state and the position."""
    run, arrays, model = saved.run or {}, saved.arrays, optimizer.target
    if run["optimizer"] != type(optimizer).__name__:
        raise InputError(
            f"{saved.path} was trained by {run['optimizer']}, not {type(optimizer).__name__}; "
            "put that back in train_ptb.py, or start a new run with --init-from"
        )
    try:
        if "resume/optimizer/t" in arrays:
            chainer.serializers.NpzDeserializer(arrays, "resume/optimizer/").load(optimizer)
        index, has_gauss, gauss = run["random"]
        np.random.set_state(("MT19937", arrays["resume/random_key"], index, has_gauss, gauss))
        state = {name: arrays[f"resume/state/{name}"] for name in model.make_initial_state(1)}
    except KeyError as key:
        raise InputError(f"{saved.path} lacks {key}; start a new run with --init-from") from None
    variables = {name: Variable(model.xp.asarray(array)) for name, array in state.items()}
    return variables, Position(**run["position"])
