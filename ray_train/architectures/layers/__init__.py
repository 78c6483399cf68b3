"""The architectures' layers, in PyTorch.

In shapes, B is sequences, L the longest length, T tokens without padding,
M targets, H the hidden width, A attention heads, D a head's width, V the vocabulary.
"""
