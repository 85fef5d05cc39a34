"""A build's orders, filled together: match globs, trace, then render."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sphinx_modelgraph.request import Rules, TraceRequest, ViewOptions, is_pattern
from sphinx_modelgraph.runner.cache import cache_key
from sphinx_modelgraph.runner.jobs import (
    Failed,
    Form,
    Job,
    MatchJob,
    Outcome,
    Problem,
    Rendered,
    RenderJob,
    TraceJob,
    WorkerSettings,
)
from sphinx_modelgraph.runner.pool import Pool
from sphinx_modelgraph.runner.sources import digest_program
from sphinx_modelgraph.runner.traces import Answer, Question, Traces

Finished = tuple[Job, Outcome]
#: Wraps the jobs of one phase as they finish, given a verb and their number.
Progress = Callable[[Iterator[Finished], str, int], Iterable[Finished]]
_MOST_WORKERS = 4
# Starting a worker costs about as much as this many jobs.
_JOBS_PER_WORKER = 4


class Order(Struct, frozen=True):
    """What one directive asks for. Only "variants" takes several requests, or globs."""

    requests: tuple[TraceRequest, ...]
    view: ViewOptions
    form: Form
    #: A pattern chose the target, so it is no error if that is not a model.
    optional: bool = False
    #: What the patterns of conf.py add to a request, once its target is known.
    rules: Rules = Rules()


@dataclass(frozen=True)
class OrderResult:
    """With neither `rendered` nor a problem, an optional target was not a model."""

    rendered: Rendered | None = None
    problems: tuple[Problem, ...] = ()
    #: Changes whenever `rendered` may.
    key: str = ""


class _Traced(NamedTuple):
    #: The name and the JSON of each model of an order.
    traces: tuple[tuple[str, str], ...]
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Runner:
    """Fills orders. It starts a worker only for what neither the cache nor the store has."""

    settings: WorkerSettings
    traces: Traces
    progress: Progress
    #: The most workers at a time; None chooses by the processors and the amount of work.
    jobs: int | None = None

    def fill(self, orders: Collection[Order]) -> dict[Order, OrderResult]:
        traced = self._trace(orders)
        renders = {
            order: RenderJob(traces, order.view, order.form)
            for order, (traces, _) in traced.items()
            if traces
        }
        rendered = self._render(set(renders.values()))
        results = {}
        for order, (traces, problems) in traced.items():
            result = rendered[renders[order]] if traces else OrderResult()
            if not (traces or problems or order.optional):
                problems = (_NO_MODEL,)
            results[order] = OrderResult(result.rendered, problems + result.problems, result.key)
        return results

    def _trace(self, orders: Collection[Order]) -> dict[Order, _Traced]:
        requests = {request for order in orders for request in order.requests}
        globs = {_match_job(request) for request in requests if is_pattern(request.target)}
        with self._pool(len(requests) + _JOBS_PER_WORKER * len(globs)) as pool:
            answers = self.traces.answer(globs, partial(self._run, pool, "matching"))
            wanted = {order: _trace_jobs(order, answers) for order in orders}
            # Equal requests are traced once, as required if any order requires it.
            every = sorted((j for jobs in wanted.values() for j in jobs), key=lambda j: -j.optional)
            shared = {job.request: job for job in every}
            answers |= self.traces.answer(shared.values(), partial(self._run, pool, "tracing"))
        traced = {}
        for order, jobs in wanted.items():
            matched = [answers[_match_job(r)] for r in order.requests if is_pattern(r.target)]
            found = [answers[shared[job.request]] for job in jobs]
            traced[order] = _Traced(
                tuple((str(job), a.text) for job, a in zip(jobs, found, strict=True) if a.text),
                tuple(problem for answer in matched + found for problem in answer.problems),
            )
        return traced

    def _render(self, jobs: Collection[RenderJob]) -> dict[Job, OrderResult]:
        cache, sources = self.traces.cache, self.traces.sources
        dot = self.settings.dot or os.environ.get("MODELGRAPH_DOT")
        tools = [sources.digest("library:graphviz"), sources.digest("library:pygraphviz")]
        if dot or not sources.provides("pygraphviz"):
            tools.append(digest_program(dot or "dot"))
        keys: dict[Job, str] = {job: cache_key(job, tools) for job in jobs}
        outcomes: dict[Job, Outcome | None] = {j: cache.read(k, Rendered) for j, k in keys.items()}
        left = sorted((job for job, outcome in outcomes.items() if outcome is None), key=str)
        # A pool of its own: these workers start in a moment, because they never import torch.
        with self._pool(len(left)) as pool:
            for job, outcome in self._run(pool, "drawing", left):
                outcomes[job] = outcome
                if isinstance(outcome, Rendered):
                    cache.write(keys[job], outcome)
        return {job: _result(outcome, keys[job]) for job, outcome in outcomes.items()}

    def _pool(self, work: int) -> Pool:
        affinity = getattr(os, "sched_getaffinity", None)
        usable = len(affinity(0)) if affinity else os.cpu_count() or 1
        worth_starting = 1 + work // _JOBS_PER_WORKER
        return Pool(self.settings, self.jobs or min(usable, _MOST_WORKERS, worth_starting))

    def _run(self, pool: Pool, verb: str, jobs: Sequence[Job]) -> Iterator[Finished]:
        if jobs:
            yield from self.progress(pool.run(jobs), verb, len(jobs))


_NO_MODEL = Problem("request", "No model that matches can be built with these arguments.")


def _match_job(request: TraceRequest) -> MatchJob:
    return MatchJob(request.target.partition("(")[0], request.scope)


def _trace_jobs(order: Order, matches: dict[Question, Answer]) -> list[TraceJob]:
    """A job for each target of `order`, and for each that its globs match."""
    jobs: dict[TraceRequest, TraceJob] = {}
    for request in order.requests:
        if not is_pattern(request.target):
            jobs[request] = TraceJob(request, order.optional)
            continue
        glob = _match_job(request)
        for name in matches[glob].text.splitlines():
            matched = replace(request, target=name + request.target.removeprefix(glob.pattern))
            jobs.setdefault(matched, TraceJob(matched, optional=True))
    return list(jobs.values())


def _result(outcome: Outcome | None, key: str) -> OrderResult:
    if isinstance(outcome, Failed):
        return OrderResult(problems=(outcome.problem,))
    assert isinstance(outcome, Rendered)
    return OrderResult(outcome, outcome.problems, key)
