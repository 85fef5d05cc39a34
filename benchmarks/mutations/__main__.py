"""Judge every spelling and mutation, print each miss, and count them."""

import argparse
import sys
from collections import Counter
from fnmatch import fnmatch

from benchmarks.mutations.cases import CLAIMS
from benchmarks.mutations.judging import computes_the_same, is_claimed


def main() -> int:
    """Fails if a false claim survives, or if torch finds a case to be wrongly written."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutations", description=__doc__)
    parser.add_argument("globs", nargs="*", default=["*"], help="names of claims, such as '*norm*'")
    globs = parser.parse_args().globs
    counts: Counter[str] = Counter()
    for claim in CLAIMS:
        if not any(fnmatch(claim.name, glob) for glob in globs):
            continue
        for name, body, is_true in claim.cases():
            if computes_the_same(claim, body) != is_true:
                verdict = "wrongly written"
            elif is_claimed(claim, body):
                verdict = "kept" if is_true else "survived"
            else:
                verdict = "lost" if is_true else "fell"
            counts[verdict] += 1
            if verdict not in ("kept", "fell"):
                print(f"{verdict}: {claim.name}: {name}")
    print(f"Spellings that keep the claim: {counts['kept']} of {counts['kept'] + counts['lost']}")
    print(f"Mutations that lose it: {counts['fell']} of {counts['fell'] + counts['survived']}")
    return int(bool(counts["survived"] or counts["wrongly written"]))


if __name__ == "__main__":
    sys.exit(main())
