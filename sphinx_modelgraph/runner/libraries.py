"""Notices an edit to the installed files that a trace used, without reading them in every build.

Those are thousands of files, and most traces use the same ones. So the cache holds one *listing*
for each package, and a trace holds only its key and its digest. The files are read again only when
their sizes or times are no longer those of the listing.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from sphinx_modelgraph.runner.cache import Cache, cache_key
from sphinx_modelgraph.runner.files import digest, digest_file, stamp


class _Listing(Struct):
    #: The folder that the package is installed in, as `Sources.place` spells it.
    place: str
    files: Sequence[str]
    stamps: str = ""
    content: str = ""


class LibraryFiles:
    """The installed files of the project whose conf.py is in `root`."""

    def __init__(self, cache: Cache, root: Path) -> None:
        self._cache, self._root = cache, root
        self._listings: dict[str, str] = {}
        self._files: dict[str, str] = {}

    def digests(self, packages: Mapping[str, Sequence[str]]) -> dict[str, str]:
        """The digest of each listing by its key, given the place and the files of each package."""
        digests = {}
        for package, files in packages.items():
            place = os.path.dirname(package)  # noqa: PTH120
            key = cache_key(place, files)
            digests[key] = self._digest(key) or self._renewed(key, _Listing(place, files))
        return digests

    def unchanged(self, digests: Mapping[str, str]) -> bool:
        return all(self._digest(key) == known for key, known in digests.items())

    def _digest(self, key: str) -> str:
        if key not in self._listings and (listing := self._cache.read(key, _Listing)):
            self._renewed(key, listing)
        return self._listings.get(key, "")

    def _renewed(self, key: str, listing: _Listing) -> str:
        folder = os.path.normpath(self._root / listing.place)
        paths = [f"{folder}{os.sep}{name}" for name in listing.files]
        stamps = digest(ascii(list(map(stamp, paths))).encode())
        if stamps != listing.stamps:
            self._files |= {
                p: digest_file(Path(p), dated=False) for p in paths if p not in self._files
            }
            listing.stamps = stamps
            listing.content = digest(" ".join(self._files[path] for path in paths).encode())
            self._cache.write(key, listing)
        self._listings[key] = listing.content
        return listing.content
