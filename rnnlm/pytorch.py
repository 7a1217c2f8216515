"""A model's weights in PyTorch's layout, as NumPy arrays. docs/pytorch.md shows their use."""

import numpy as np

from ptb_data import InputError
from rnnlm.compat import to_cpu
from rnnlm.fast.agreement import disagreement
from rnnlm.model import LanguageModel


def pytorch_weights(model: LanguageModel) -> dict[str, np.ndarray]:
    """The state dict for embed = nn.Embedding, lstm = nn.LSTM of two layers, out = nn.Linear."""
    links, H = {link.name for link in model.children()}, model.n_units
    if links != {"embed", "l1_x", "l1_h", "l2_x", "l2_h", "l3"} or len(model.l1_h.W) != 4 * H:
        raise InputError(f"only the six-link LSTM fits nn.LSTM; this network has {sorted(links)}")
    if reason := disagreement(model, train=False):
        raise InputError(f"an edited network does not fit nn.LSTM: forward_window {reason}")

    # Chainer interleaves the gates: row 4j + k is gate k of unit j. PyTorch has a block of H rows
    # for each gate, and puts the candidate third instead of first.
    candidate, input_gate, forget_gate, output_gate = (np.arange(k, 4 * H, 4) for k in range(4))
    rows = np.concatenate([input_gate, forget_gate, candidate, output_gate])  # (4H,)

    weights = {
        "embed.weight": to_cpu(model.embed.W.array).copy(),  # (K, H)
        "out.weight": to_cpu(model.l3.W.array).copy(),  # (K, H); equal to the above if tied
        "out.bias": to_cpu(model.l3.b.array).copy(),  # (K,)
    }
    lstm = {"ih_l0": model.l1_x, "hh_l0": model.l1_h, "ih_l1": model.l2_x, "hh_l1": model.l2_h}
    for name, link in lstm.items():
        weights[f"lstm.weight_{name}"] = to_cpu(link.W.array)[rows]  # (4H, H)
        weights[f"lstm.bias_{name}"] = to_cpu(link.b.array)[rows]  # (4H,)
    return weights
