"""One correct implementation for each contract, to read and to copy. None imports feedcheck."""
