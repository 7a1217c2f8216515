import hypothesis
import pytest
from helpers import TINY, story, trace, train

from ptb_data import InputError
from ptb_data.ptb import ptb_text
from rnnlm import device
from rnnlm.fast import agreement

hypothesis.settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=30
)
hypothesis.settings.load_profile("quick")


def pytest_addoption(parser):
    add = parser.getgroup("chainer-ptb").addoption
    add("--gpu", type=int, help="GPU for the gpu and reference tests; an error if it is missing")
    add("--preset", default="small", help="-m reference: the preset to train (default small)")
    add("--epochs", type=int, help="-m reference: stop early and compare with the recorded curve")
    add("--model", help="-m reference: check this model file instead of training")


@pytest.fixture(scope="session", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def gpu(request):
    """The value of --gpu. A test that takes this runs on the CPU, and again on a GPU."""
    return -1 if request.param == "cpu" else request.getfixturevalue("real_gpu")


@pytest.fixture(scope="session")
def real_gpu(pytestconfig):
    asked = pytestconfig.getoption("gpu")
    try:
        device.select(asked or 0)
    except InputError as error:
        if asked is not None:
            raise
        pytest.skip(str(error))
    return asked or 0


@pytest.fixture(autouse=True)
def no_gpu_test_goes_step_by_step(request):
    """A command survives a broken kernel by going step by step. That would pass any other check."""
    if not request.node.get_closest_marker("gpu"):
        return
    disagreement = agreement.disagreement

    def must_agree(model, train=True):
        if reason := disagreement(model, train):
            pytest.fail(f"a command would go step by step: forward_window {reason}")
        return ""

    request.getfixturevalue("monkeypatch").setattr(agreement, "disagreement", must_agree)


@pytest.fixture(scope="session")
def text_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "story.txt"
    path.write_text(story(300))
    return path


@pytest.fixture(scope="session")
def trained(text_file, tmp_path_factory):
    """The folder of a finished run on `text_file`. Tests do not write to it."""
    out = tmp_path_factory.mktemp("trained")
    train(*TINY, "--data", text_file, "--epoch", 4, "--out", out)
    return out


@pytest.fixture(scope="session")
def excerpt(tmp_path_factory):
    """The part of PTB on which data/excerpt.json was recorded."""
    folder, known = tmp_path_factory.mktemp("excerpt"), set()
    for split in ("train", "valid", "test"):
        start, end = trace("excerpt")["corpus"][f"{split}_lines"]
        lines = [line.split() for line in ptb_text(split).splitlines()[start:end]]
        known = known or {word for line in lines for word in line}
        lines = [" ".join(word if word in known else "<unk>" for word in line) for line in lines]
        (folder / f"{split}.txt").write_text("\n".join(lines) + "\n")
    return folder
