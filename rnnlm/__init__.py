"""Machinery behind net.py and the scripts. A reader of the model can skip all of it."""
