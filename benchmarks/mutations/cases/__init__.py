"""The claims. They are model-labelled, and were written before any of them was judged.

Add cases if you like, but never take one out because it fails.
"""

from benchmarks.mutations.cases import arithmetic, attention, layers, mixers, states

CLAIMS = [*arithmetic.CLAIMS, *layers.CLAIMS, *attention.CLAIMS, *mixers.CLAIMS, *states.CLAIMS]
