"""Machinery behind net.py and the scripts. A reader of the model can skip all of it."""

__version__ = "2.0.0"
