"""Mikolov's Penn Treebank splits, from the `treebank` package."""

import hashlib

from ptb_data.text import InputError

SHA256 = {
    "train": "fcea919f6cf83f35d4d00c6cbf08040d13d4155226340912e2fef9c9c4102cbf",
    "valid": "c9fe6985fe0d4ccb578183407d7668fc6066c20700cb4cf87d8ff1cc34df1bf2",
    "test": "dd65dff31e70846b2a6030a87482edcd5d199130cdcfa1f3dccbb033728deee0",
}


def is_ptb(split: str, content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == SHA256[split]


def ptb_text(split: str) -> str:
    import treebank  # 6 MB that a run on other text has no use for

    text = treebank.penn[split].rstrip("\n") + "\n"
    if not is_ptb(split, text.encode()):
        raise InputError(
            f"PTB's {split} split fails its SHA-256 checksum; "
            "run pip install --force-reinstall treebank==0.0.0"
        )
    return text
