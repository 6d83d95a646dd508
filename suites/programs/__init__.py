"""The search that `resume`, `partition` and `epoch` share.

A law turns its case into a program (language.py). The interpreter runs the program on the user's
loader and returns a transcript, which a pure function then judges.
"""
