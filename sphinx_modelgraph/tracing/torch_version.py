"""Refuses a torch that is too old, before its failures can be taken for the model's."""

import re

import torch

from sphinx_modelgraph.errors import OldTorchError

if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < (2, 4):
    raise OldTorchError(
        f"Tracing a model needs PyTorch 2.4 or later, and {torch.__version__} is installed. "
        "Upgrade it with: pip install --upgrade 'torch>=2.4'"
    )
