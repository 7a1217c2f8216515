"""Build step that installs the official Chainer into rnnlm/_chainer.

Chainer cannot be an ordinary dependency: it has no wheel, and its setup.py fails with current
setuptools. Here it is built with the older setuptools that pyproject.toml asks for.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

CHAINER = "chainer==7.8.1"
SHA256 = "179f06176f8d7a42385bc7811956db04e68213cfe30f5081491b9e2b6ff70de8"
TARGET = Path("rnnlm", "_chainer")


class BuildWithChainer(build_py):
    def run(self) -> None:
        super().run()
        with tempfile.TemporaryDirectory() as folder:
            pin = Path(folder, "requirements.txt")  # pip takes a hash only from a file
            pin.write_text(f"{CHAINER} --hash=sha256:{SHA256}")
            flags = ["--upgrade", "--no-deps", "--use-pep517", "--no-build-isolation"]
            install = [sys.executable, "-m", "pip", "install", *flags, "--target", str(TARGET)]
            subprocess.run([*install, "-r", str(pin)], check=True)
        if not self.editable_mode:
            unused = shutil.ignore_patterns("__pycache__", "chainermn", "onnx_chainer")
            shutil.copytree(TARGET, self.build_lib / TARGET, ignore=unused, dirs_exist_ok=True)


setup(cmdclass={"build_py": BuildWithChainer})
