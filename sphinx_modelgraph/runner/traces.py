"""Decides where each trace comes from: the cache, a worker, or a stored file."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from sphinx_modelgraph.errors import FormatError, missing_torch
from sphinx_modelgraph.runner.aliases import RunJobs, aliases_among
from sphinx_modelgraph.runner.cache import Cache, cache_key
from sphinx_modelgraph.runner.jobs import Failed, Found, Job, ModelJob, Problem, TraceJob
from sphinx_modelgraph.runner.libraries import LibraryFiles
from sphinx_modelgraph.runner.sources import Sources
from sphinx_modelgraph.runner.stored import Store


@dataclass(frozen=True)
class Answer:
    """A trace's JSON or a glob's targets. The text is empty when there is nothing to draw."""

    text: str = ""
    problems: tuple[Problem, ...] = ()


@dataclass
class Tally:
    """What became of the models of one build, for its closing summary."""

    traced: int = 0
    from_cache: int = 0
    from_store: int = 0
    failed: list[str] = field(default_factory=list)
    #: Names that a pattern matched, and that are no models or only base classes.
    not_models: list[str] = field(default_factory=list)
    #: Functions that a pattern matched, and that cannot be seen to build a module.
    not_called: list[str] = field(default_factory=list)
    #: Names that a pattern matched, that cannot run here and have no stored trace.
    not_stored: list[str] = field(default_factory=list)
    #: Models that a pattern matched and that need arguments, each with the reason.
    need_arguments: dict[str, str] = field(default_factory=dict)
    #: Models that were traced without a pattern's options, each with the reason.
    without_pattern: dict[str, str] = field(default_factory=dict)

    def count(self, name: str, outcome: Found | Failed, answer: Answer, cached: bool) -> None:
        if isinstance(outcome, Failed):
            if answer.text:
                self.from_store += 1
            else:
                (self.failed if answer.problems else self.not_stored).append(name)
        elif answer.text:
            self.from_cache += cached
            self.traced += not cached
            if outcome.remark:
                self.without_pattern[name] = outcome.remark
        elif outcome.remark:
            self.need_arguments[name] = outcome.remark
        elif outcome.not_called:
            self.not_called.append(name)
        else:
            self.not_models.append(name)


@dataclass(frozen=True)
class Traces:
    """Answers the jobs that need the project's code, and runs as little of that as it can."""

    cache: Cache
    sources: Sources
    store: Store | None
    max_memory: int
    #: The top-level packages that the project mocks, and so expects to be absent on a docs host.
    mocked: frozenset[str] = frozenset()
    tally: Tally = field(default_factory=Tally)

    def answer(self, jobs: Iterable[ModelJob], run: RunJobs) -> dict[ModelJob, Answer]:
        store = self.store
        # A trace that is stored under a former name is checked against the former request.
        asked = {job: store.as_stored(job) if store and store.checking else job for job in jobs}
        outcomes = {job: self._cached(job) or self._cannot_run(job) for job in asked.values()}
        # In order of name, so that a worker meets the models of one module together.
        left = sorted((job for job, outcome in outcomes.items() if outcome is None), key=str)
        cached = outcomes.keys() - left
        aliases = aliases_among(left, run)
        outcomes |= self._fresh([job for job in left if job not in aliases], run)
        for job, alias in aliases.items():
            if isinstance(original := outcomes[alias.original], Failed):
                original = replace(original, problem=replace(original.problem, once=True))
            outcomes[alias.original] = original
            outcomes[job] = original and alias.outcome(original)
            if isinstance(found := outcomes[job], Found) and not (store and store.checking):
                self._remember(job, found)
        answers = {}
        for job, result in outcomes.items():
            if result:
                answers[job] = self._settle(job, result)
                if isinstance(job, TraceJob) and job not in aliases:
                    self.tally.count(str(job), result, answers[job], job in cached)
        return {job: answers[as_run] for job, as_run in asked.items() if as_run in answers}

    def _fresh(self, jobs: Sequence[ModelJob], run: RunJobs) -> dict[ModelJob, Found | Failed]:
        store = self.store
        sent = {job: store.as_checked(job) if store and store.checking else job for job in jobs}
        outcomes: dict[Job, Found | Failed] = {}
        for job, outcome in run(list(dict.fromkeys(sent.values()))):
            assert isinstance(job, ModelJob) and isinstance(outcome, Found | Failed)
            outcomes[job] = outcome
            if isinstance(outcome, Found):
                self._remember(job, outcome)
        return {job: outcomes[as_sent] for job, as_sent in sent.items() if as_sent in outcomes}

    @cached_property
    def _libraries(self) -> LibraryFiles:
        return LibraryFiles(self.cache, self.sources.root)

    def _key(self, job: ModelJob) -> str:
        return cache_key(job, self.max_memory, self.sources.installed)

    def _remember(self, job: ModelJob, found: Found) -> None:
        sources = found.sources | {name: self.sources.digest(name) for name in found.pending}
        listings = self._libraries.digests(found.packages)
        entry = replace(found, sources=sources, listings=listings, pending=(), packages={})
        self.cache.write(self._key(job), entry)

    def _cached(self, job: ModelJob) -> Found | None:
        """The cached result, if current. Only a fresh run may check or write a stored trace."""
        if self.store and self.store.checking:
            return None
        found = self.cache.read(self._key(job), Found)
        if found is None or not self.sources.unchanged(found.sources):
            return None
        if not self._libraries.unchanged(found.listings):
            return None
        if self.store and found.text and self.store.would_write(job, found.text):
            return None
        return found

    def _cannot_run(self, job: ModelJob) -> Failed | None:
        """The failure that a worker would report, where that is known without starting one."""
        if not self.sources.provides("torch"):
            return Failed(Problem.of(missing_torch()), missing="torch")
        package = self._absent_package(job)
        if package and self.store and self.store.path(self.store.as_stored(job)).exists():
            return Failed(Problem("request", f"There is no package {package!r}."), missing=package)
        return None

    def _absent_package(self, job: ModelJob) -> str:
        """The package of the job's target, if this machine does not have it."""
        scope = job.request.scope if isinstance(job, TraceJob) else job.scope
        name = re.match(r"\w+(?=[.:])", str(job))
        packages = [name[0]] if name else []
        packages += [scope.partition(".")[0]] if scope else []
        return "" if not packages or any(map(self.sources.provides, packages)) else packages[-1]

    def _settle(self, job: ModelJob, outcome: Found | Failed) -> Answer:
        fresh = outcome.text if isinstance(outcome, Found) else ""
        try:
            if isinstance(outcome, Found):
                return Answer(self.store.reconcile(job, fresh) if self.store and fresh else fresh)
            if self.store and outcome.missing:
                return self._from_store(self.store, job, outcome)
        except FormatError as error:
            return Answer(fresh, (Problem.of(error),))
        return Answer(problems=(outcome.problem,))

    def _from_store(self, store: Store, job: ModelJob, failure: Failed) -> Answer:
        text, problem = store.read(store.as_stored(job)), failure.problem
        # Anything else that is missing may as well be a broken import on a developer's machine.
        docs_host = failure.missing in ("torch", self._absent_package(job))
        if text is None:
            advice = (
                f"{problem.message} There is no stored trace at {store.path(job)}: build the "
                "docs once where the model runs, and commit that file."
            )
            expected = docs_host or failure.missing in self.mocked
            quiet = expected and isinstance(job, TraceJob) and job.optional
            return Answer(problems=() if quiet else (Problem(problem.subtype, advice),))
        if store.checking and not docs_host:
            message = f"The stored trace of {job} could not be checked. {problem.message}"
            return Answer(text, (Problem("stale", message),))
        return Answer(text)
