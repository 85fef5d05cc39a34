"""Where each trace comes from: the cache, a worker, or a stored file."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from sphinx_modelgraph.errors import FormatError, missing_torch
from sphinx_modelgraph.runner.cache import Cache, cache_key
from sphinx_modelgraph.runner.jobs import Failed, Found, Job, MatchJob, Outcome, Problem, TraceJob
from sphinx_modelgraph.runner.sources import Sources
from sphinx_modelgraph.runner.stored import Store

Question = TraceJob | MatchJob
RunJobs = Callable[[Sequence[Job]], Iterator[tuple[Job, Outcome]]]


@dataclass(frozen=True)
class Answer:
    """A trace's JSON or a glob's targets. The text is empty when there is nothing to draw."""

    text: str = ""
    problems: tuple[Problem, ...] = ()


@dataclass(frozen=True)
class Traces:
    """Answers the questions that need the project's code, running as little of it as it can."""

    cache: Cache
    sources: Sources
    store: Store | None
    max_memory: int
    #: The targets that a pattern chose and that could not be built for want of arguments.
    passed_over: set[str] = field(default_factory=set)

    def answer(self, jobs: Iterable[Question], run: RunJobs) -> dict[Question, Answer]:
        outcomes = {job: self._without_worker(job) for job in jobs}
        # In order of name, so that a worker meets the models of one module together.
        for job, outcome in run(sorted((j for j, o in outcomes.items() if o is None), key=str)):
            assert isinstance(job, Question) and isinstance(outcome, Found | Failed)
            outcomes[job] = outcome
            if isinstance(outcome, Found):
                self.cache.write(self._key(job), outcome)
        self.passed_over.update(
            str(job) for job, o in outcomes.items() if isinstance(o, Found) and o.needs_arguments
        )
        return {job: self._settle(job, outcome) for job, outcome in outcomes.items() if outcome}

    def _key(self, job: Question) -> str:
        return cache_key(job.request if isinstance(job, TraceJob) else job, self.max_memory)

    def _without_worker(self, job: Question) -> Found | Failed | None:
        found = self.cache.read(self._key(job), Found)
        if found and (found.text or _optional(job)) and self.sources.unchanged(found.sources):
            return found
        if not self.sources.provides("torch"):
            return Failed(Problem.of(missing_torch()), missing="torch")
        package = self._absent_package(job)
        if package and self.store and self.store.path(job).exists():
            return Failed(Problem("request", f"There is no package {package!r}."), missing=package)
        return None

    def _absent_package(self, job: Question) -> str:
        """The package of the job's target, if this machine does not have it."""
        scope = job.request.scope if isinstance(job, TraceJob) else job.scope
        name = re.match(r"\w+(?=[.:])", str(job))
        packages = [name[0]] if name else []
        packages += [scope.partition(".")[0]] if scope else []
        return "" if not packages or any(map(self.sources.provides, packages)) else packages[-1]

    def _settle(self, job: Question, outcome: Found | Failed) -> Answer:
        fresh = outcome.text if isinstance(outcome, Found) else ""
        try:
            if isinstance(outcome, Found):
                return Answer(self.store.reconcile(job, fresh) if self.store and fresh else fresh)
            if self.store and outcome.missing:
                return self._from_store(self.store, job, outcome)
        except FormatError as error:
            return Answer(fresh, (Problem.of(error),))
        return Answer(problems=(outcome.problem,))

    def _from_store(self, store: Store, job: Question, failure: Failed) -> Answer:
        text, problem = store.read(job), failure.problem
        # Anything else that is missing may as well be a broken import on a developer's machine.
        docs_host = failure.missing in ("torch", self._absent_package(job))
        if text is None:
            advice = (
                f"{problem.message} There is no stored trace at {store.path(job)}: build the "
                "docs once where the model runs, and commit that file."
            )
            quiet = docs_host and _optional(job)
            return Answer(problems=() if quiet else (Problem(problem.subtype, advice),))
        if store.checking and not docs_host:
            message = f"The stored trace of {job} could not be checked. {problem.message}"
            return Answer(text, (Problem("stale", message),))
        return Answer(text)


def _optional(job: Question) -> bool:
    return isinstance(job, TraceJob) and job.optional
