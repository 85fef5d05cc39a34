"""Finds the titles of an author's groups among the words of an option."""

from collections.abc import Sequence
from fnmatch import fnmatchcase


def split_titles(words: Sequence[str], titles: Sequence[str]) -> tuple[set[str], list[str]]:
    """The titles of the groups that an option's words name, and its other words.

    Options are split at blanks, so the title "Block 1" arrives as two words in a row.
    """
    named: set[str] = set()
    others = []
    spelt = sorted(((title.replace(",", " ").split(), title) for title in titles), reverse=True)
    todo = [part.strip("\"'") for word in words for part in word.split()] if titles else [*words]
    while todo:
        if found := next((each for each in spelt if todo[: len(each[0])] == each[0]), None):
            named.add(found[1])
            del todo[: max(1, len(found[0]))]
        elif fitting := [title for title in titles if fnmatchcase(title, todo[0])]:
            named.update(fitting)
            del todo[0]
        else:
            others.append(todo.pop(0))
    return named, others
