"""Tells which jobs name one model, as `mypkg.UNet` and `mypkg.nets.Unet` may.

Asking a worker takes time, so it is only asked about names that end alike.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sphinx_modelgraph.runner.jobs import Failed, Found, Job, MatchJob, ModelJob, Outcome, TraceJob

RunJobs = Callable[[Sequence[Job]], Iterator[tuple[Job, Outcome]]]


@dataclass(frozen=True)
class Alias:
    """A job that need not run, since `original` traces the same model in the same way."""

    original: TraceJob
    #: What it took to find that out.
    lookup: Found

    def outcome(self, original: Found | Failed) -> Found | Failed:
        """The original's outcome, which now also depends on the modules of this name."""
        if isinstance(original, Failed):
            return original
        ours, theirs = original.packages, self.lookup.packages
        return replace(
            original,
            sources=original.sources | self.lookup.sources,
            pending=tuple(sorted({*original.pending, *self.lookup.pending})),
            packages={
                place: sorted({*ours.get(place, ()), *theirs.get(place, ())})
                for place in ours | theirs
            },
        )


def aliases_among(jobs: Sequence[ModelJob], run: RunJobs) -> dict[ModelJob, Alias]:
    """The jobs whose model an earlier job names too."""
    alike: dict[TraceJob, list[TraceJob]] = defaultdict(list)
    for job in jobs:
        if isinstance(job, TraceJob) and job.request.target:
            name, bracket, call = job.request.target.partition("(")
            ending = name.rpartition(".")[2].casefold() + bracket + call
            alike[TraceJob(replace(job.request, target=ending), job.optional)].append(job)
    groups = [group for group in alike.values() if len(group) > 1]
    lookups = dict(run([_lookup_of(job) for group in groups for job in group]))
    aliases: dict[ModelJob, Alias] = {}
    for group in groups:
        originals: dict[str, TraceJob] = {}
        for job in group:
            lookup = lookups.get(_lookup_of(job))
            if isinstance(lookup, Found) and lookup.text:
                if lookup.text in originals:
                    aliases[job] = Alias(originals[lookup.text], lookup)
                originals.setdefault(lookup.text, job)
    return aliases


def _lookup_of(job: TraceJob) -> MatchJob:
    return MatchJob(job.request.target.partition("(")[0], job.request.scope, is_lookup=True)
