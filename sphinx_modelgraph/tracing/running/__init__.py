"""Runs one operation of a model, with or without its data.

`execution` decides for each operation whether to compute it. `rehearsal` finds out what it would
do, and `blanks` makes its result if it is not computed.
"""
