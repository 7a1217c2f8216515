"""The same mathematics as net.py and train_ptb.py, faster."""
