"""Bookkeeping around the loop: options, the output folder, checkpoints, progress and plots."""
