"""What changed between two runs, as text and as one merged figure.

`comparison.py` lines the two trees of calls up and lists the changes. `marks.py` marks them in the
trees, as an author's edits are marked, so that each model's ordinary Outline respects them.
`merging.py` then chooses boxes from both outlines, and `captions.py` adds to their usual words.
"""
