"""Tests what is claimed of a model on the real module, with random weights and inputs.

The package only supplies the claims, and the operations that each is about. Every number comes
from torch: neither the Program nor its evaluator takes part.
"""
