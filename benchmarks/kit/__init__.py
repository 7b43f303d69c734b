"""Checks and times gpufuse on a GPU. Needs only the standard library, and PyTorch for its stage."""
