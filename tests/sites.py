"""Tiny documentation projects, built by the real `sphinx-build`."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from bs4 import BeautifulSoup


def with_index(pages):
    """`pages`, each under a heading, and an index.rst whose table of contents lists them."""
    files = {"index.rst": "Index\n=====\n\n.. toctree::\n   :glob:\n\n   **\n"}
    for name, text in pages.items():
        stem, _, suffix = name.rpartition(".")
        heading = {"rst": f"{stem}\n{'=' * len(stem)}\n\n", "md": f"# {stem}\n\n\n"}
        files[name] = heading.get(suffix, "") + dedent(text).lstrip("\n")
    return files


@dataclass
class Build:
    """What one run of `sphinx-build` did."""

    out: Path
    returncode: int
    stdout: str
    stderr: str

    @property
    def warnings(self):
        """Each warning, with its location and all of its lines."""
        parts = re.split(r"^(?=(?:\S.*: )?(?:WARNING|ERROR|CRITICAL): )", self.stderr, flags=re.M)
        return [part.strip() for part in parts[1:]]

    @property
    def written(self):
        """Names of the documents that this run wrote."""
        return set(re.findall(r"writing output\.\.\. \[ *\d+%\] (\S+)", self.stdout))

    @property
    def traced(self):
        """The targets that this run traced."""
        return sorted(re.findall(r"tracing models\.\.\. \[ *\d+%\] (.+)", self.stdout))

    def clean(self):
        """This build, after checking that it passed with no warning."""
        assert (self.returncode, self.warnings) == (0, []), self.stderr
        return self

    def text(self, name="index.html"):
        return (self.out / name).read_text(encoding="utf-8")

    def page(self, name="index.html"):
        return BeautifulSoup(self.text(name), "html.parser")

    def figures(self, name="index.html"):
        return self.page(name).select(".modelgraph")

    def labels(self, name="index.html"):
        """For each figure on a page, the text in its pictures."""
        return [" ".join(t.text for t in f.select("svg text")) for f in self.figures(name)]

    def url(self, name="index.html"):
        return (self.out / name).as_uri()


@dataclass
class Site:
    """A source folder, from which Python modules can be imported too."""

    root: Path

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
        return self

    def edit(self, name, old, new):
        """Change a file, and leave its modification time as it was."""
        path = self.root / name
        before, text = path.stat(), path.read_text(encoding="utf-8")
        assert old in text
        path.write_text(text.replace(old, new), encoding="utf-8")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def configure(self, code="", extensions=(), **settings):
        """Write conf.py: `extensions` beside ours, then `settings`, then `code`."""
        extensions = ["sphinx_modelgraph", *extensions]
        if any(self.root.rglob("*.md")):
            extensions.append("myst_parser")
        settings = {"project": "Test", "show_warning_types": True} | settings
        lines = [
            "import os, sys",
            "sys.path.insert(0, os.path.dirname(__file__))",
            f"extensions = {extensions!r}",
            *(f"{name} = {value!r}" for name, value in settings.items()),
        ]
        return self.write({"conf.py": "\n".join([*lines, dedent(code)])})

    def command(self, *flags, builder="html", out=None):
        """The command line of a build. Output and doctrees go beside the source folder."""
        out = self.root.parent / (out or builder)
        # Sphinx refuses to share an environment between gettext and the other builders.
        doctrees = self.root.parent / ("gettext-doctrees" if builder == "gettext" else "doctrees")
        options = ["-b", builder, "-d", doctrees, "--no-color", "-v"]
        return [sys.executable, "-m", "sphinx", *map(str, [*options, *flags, self.root, out])]

    def build(self, *flags, builder="html", out=None, env=None):
        command = self.command(*flags, builder=builder, out=out)
        env = os.environ | (env or {})
        folders = (env.get("PYTHONPATH"), os.environ.get("PYTHONPATH"))
        env["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, folders)))
        run = subprocess.run(
            command,
            cwd=self.root.parent,
            env=env,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
        return Build(Path(command[-1]), run.returncode, run.stdout, run.stderr)
