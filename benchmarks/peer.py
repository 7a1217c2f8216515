"""The same model in PyTorch's nn.LSTM, loaded from one of this project's model files."""

import json
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from ptb_data import batch_window, load_corpus

EVALUATION_STRETCH = 512
SCORING_BATCH = 64


def _convert(model_file: Path, converted: Path) -> None:
    import net
    from rnnlm.pytorch import pytorch_weights

    weights: dict[str, Any] = pytorch_weights(net.load_model(model_file))
    np.savez(converted, **weights)


def load_weights(model_file: Path) -> dict[str, np.ndarray]:
    """Convert in another process, so that Chainer does not count towards the peer's memory."""
    with tempfile.TemporaryDirectory() as folder:
        converted = Path(folder, "weights.npz")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(_convert, model_file, converted).result()
        with np.load(converted) as saved:
            return dict(saved)


class LSTM(nn.Module):
    def __init__(self, weights: dict[str, np.ndarray], dropout: float) -> None:
        super().__init__()
        V, H = weights["embed.weight"].shape
        self.embed, self.out = nn.Embedding(V, H), nn.Linear(H, V)
        self.lstm, self.drop = nn.LSTM(H, H, 2, dropout=dropout), nn.Dropout(dropout)
        self.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})

    def forward(self, x: torch.Tensor, state: tuple | None = None) -> tuple[torch.Tensor, tuple]:
        h, state = self.lstm(self.drop(self.embed(x)), state)
        return self.out(self.drop(h)), tuple(part.detach() for part in state or ())


class Contender:
    def __init__(self, path: Path, gpu: int, mixed: bool) -> None:
        torch.backends.cudnn.allow_tf32 = False  # float32 means float32
        self.device = torch.device("cpu" if gpu < 0 else f"cuda:{gpu}")
        self.autocast = torch.autocast(self.device.type, torch.bfloat16, enabled=mixed)
        with np.load(path) as saved:
            self.recipe = json.loads(str(saved["recipe"]))
            data = json.loads(str(saved.get("resume/run", "{}"))).get("options", {}).get("data")
        self.model = LSTM(load_weights(path), self.recipe["dropout"]).to(self.device).eval()
        self.optimizer = torch.optim.SGD(self.model.parameters(), self.recipe["lr"])
        cutting = {name: self.recipe[name] for name in ("tokens", "min_count") if data}
        self.corpus = load_corpus(data, **cutting)
        self.step, self.state = 0, None

    def _tensor(self, ids: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(ids).to(self.device, torch.long)

    def _window_loss(self) -> torch.Tensor:
        B, T = self.recipe["batchsize"], self.recipe["bproplen"]
        x, t = map(self._tensor, batch_window(self.corpus.train.ids, B, self.step, self.step + T))
        with self.autocast:
            y, self.state = self.model(x, self.state)
            return cross_entropy(y.flatten(0, 1), t.flatten()) * T

    def first_loss(self) -> float:
        return self._window_loss().item()

    def train(self, windows: int) -> None:
        self.model.train()
        for _ in range(windows):
            self.optimizer.zero_grad()
            self._window_loss().backward()
            norm = nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe["gradclip"])
            self.optimizer.step()
            self.step += self.recipe["bproplen"]
        norm.item()  # waits for a GPU

    def evaluate(self, tokens: int) -> float:
        ids, state, total = self._tensor(self.corpus.valid.ids[:tokens]), None, 0.0
        stretches = (part.split(EVALUATION_STRETCH) for part in (ids[:-1], ids[1:]))
        with torch.no_grad(), self.autocast:
            for x, t in zip(*stretches, strict=True):
                y, state = self.model(x[:, None], state)
                total -= cross_entropy(y[:, 0], t, reduction="sum")
        return float(total) / (len(ids) - 1)

    def score(self, lines: list[str]) -> float:
        encode, total = self.corpus.vocab.encode, 0.0
        sentences = sorted(
            (encode(["<eos>", *line.split(), "<eos>"])[0] for line in lines), key=len
        )
        with torch.no_grad(), self.autocast:
            for i in range(0, len(sentences), SCORING_BATCH):
                batch = [torch.from_numpy(ids) for ids in sentences[i : i + SCORING_BATCH]]
                ids = nn.utils.rnn.pad_sequence(batch, padding_value=-100)  # ignored as a target
                ids = ids.to(self.device, torch.long)
                y, _ = self.model(ids[:-1].clamp(min=0))
                losses = cross_entropy(y.flatten(0, 1), ids[1:].flatten(), reduction="none")
                total -= sum(losses.view(-1, len(batch)).sum(0).tolist())
        return total

    def line(self, lines: list[str]) -> float:
        return sum(self.score([line]) for line in lines)

    def generate(self, words: int) -> None:
        x, state = self._tensor(np.array([[self.corpus.vocab.eos]])), None
        # oneDNN repacks the weights at every call, which for single steps is the slower choice.
        torch.backends.mkldnn.enabled = False
        with torch.no_grad(), self.autocast:
            for _ in range(words):
                y, state = self.model(x, state)
                x = torch.multinomial(y[0].float().softmax(-1), 1)
                x.item()  # a word is printed as it is drawn
