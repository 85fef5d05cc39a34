"""Fills all the orders of a build together: matches their globs, traces, and then renders.

An *order* is what one directive asks for. It becomes *jobs* for the workers, and orders that need
the same trace or the same picture share that job.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sphinx_modelgraph.errors import ModelGraphError
from sphinx_modelgraph.graph import read_graph, to_json
from sphinx_modelgraph.machine import free_memory
from sphinx_modelgraph.request import Rules, TraceRequest, ViewOptions, is_pattern
from sphinx_modelgraph.runner.cache import cache_key
from sphinx_modelgraph.runner.files import digest_file
from sphinx_modelgraph.runner.jobs import (
    Failed,
    Form,
    Job,
    MatchJob,
    ModelJob,
    Outcome,
    Problem,
    Rendered,
    RenderJob,
    TraceJob,
    WorkerSettings,
)
from sphinx_modelgraph.runner.pool import JOBS_PER_IMPORT, Pool
from sphinx_modelgraph.runner.traces import Answer, Traces

Finished = tuple[Job, Outcome]
#: Wraps the jobs of one phase as they finish, given a verb and their number.
Progress = Callable[[Iterator[Finished], str, int], Iterable[Finished]]
_MOST_WORKERS = 4
#: What a worker takes before it holds any tensor: torch, and a large library of models.
_WORKER_MEMORY = 7 * 10**8


class Order(Struct, frozen=True):
    """What one directive asks for.

    A "variants" table takes any number of requests, and globs. A figure takes one request, or two
    to compare. A target that ends in ".json" is the path of a stored trace.
    """

    requests: tuple[TraceRequest, ...]
    view: ViewOptions
    form: Form
    #: A pattern chose the target, so it is no error if that is not a model.
    optional: bool = False
    #: What name patterns add to each request, and to each match of a glob.
    rules: Rules = Rules()
    #: Ends the targets that got their arguments from conf.py, which no page may show.
    inherited_call: str = ""


@dataclass(frozen=True)
class OrderResult:
    """What an order gave. With neither `rendered` nor a problem, its target was skipped."""

    rendered: Rendered | None = None
    problems: tuple[Problem, ...] = ()
    #: Changes whenever `rendered` may.
    key: str = ""


class _OrderTraces(NamedTuple):
    #: The name and the JSON of each model. In a table, one that failed has no JSON.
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

    def _trace(self, orders: Collection[Order]) -> dict[Order, _OrderTraces]:
        requests = {request for order in orders for request in order.requests}
        globs = {_match_job(request) for request in requests if is_pattern(request.target)}
        work = len(requests) + JOBS_PER_IMPORT * len(globs)
        with self._pool(work, _WORKER_MEMORY + self.settings.max_memory) as pool:
            answers = self.traces.answer(globs, partial(self._run, pool, "matching"))
            wanted = {order: _trace_jobs(order, answers) for order in orders}
            # Equal requests are traced once, as required if any order requires it.
            every = sorted((j for jobs in wanted.values() for j in jobs), key=_precedence)
            shared = {job.request: job for job in every}
            files = {job for job in shared.values() if job.request.target.lower().endswith(".json")}
            answers |= {job: self._read_file(job.request.target) for job in files}
            models = [job for job in shared.values() if job not in files]
            answers |= self.traces.answer(models, partial(self._run, pool, "tracing"))
        traced = {}
        for order, jobs in wanted.items():
            matched = [answers[_match_job(r)] for r in order.requests if is_pattern(r.target)]
            found = [answers[shared[job.request]] for job in jobs]
            # A model that fails keeps its row in a table, but a comparison needs both sides.
            enough = (any if order.form == "variants" else all)(answer.text for answer in found)
            traces = [
                (_shown_name(job, order), answer.text)
                for job, answer in zip(jobs, found, strict=True)
                if enough and (answer.text or answer.problems)
            ]
            problems = dict.fromkeys(p for answer in matched + found for p in answer.problems)
            traced[order] = _OrderTraces(tuple(traces), tuple(problems))
        return traced

    def _read_file(self, name: str) -> Answer:
        try:
            return Answer(to_json(read_graph(Path(self.settings.root, name))))
        except ModelGraphError as error:
            return Answer(problems=(Problem("request", str(error)),))

    def _render(self, jobs: Collection[RenderJob]) -> dict[Job, OrderResult]:
        cache, installed = self.traces.cache, self.traces.sources.installed
        named = self.settings.dot or os.environ.get("MODELGRAPH_DOT")
        # The system's dot counts even if none is named: it stands in where pygraphviz cannot load.
        program = shutil.which(named or "dot")
        tools = [installed, bool(named), program and digest_file(Path(program))]
        keys: dict[Job, str] = {job: cache_key(job, tools) for job in jobs}
        outcomes: dict[Job, Outcome | None] = {j: cache.read(k, Rendered) for j, k in keys.items()}
        left = sorted((job for job, outcome in outcomes.items() if outcome is None), key=str)
        # A pool of its own: these workers start in a moment, because they never import torch.
        with self._pool(len(left), _WORKER_MEMORY) as pool:
            for job, outcome in self._run(pool, "drawing", left):
                outcomes[job] = outcome
                if isinstance(outcome, Rendered):
                    cache.write(keys[job], outcome)
        return {job: _result(outcome, keys[job]) for job, outcome in outcomes.items()}

    def _pool(self, work: int, memory: int) -> Pool:
        """Workers for `work` jobs, as many as fit this machine if each takes `memory` bytes."""
        affinity = getattr(os, "sched_getaffinity", None)
        usable = len(affinity(0)) if affinity else os.cpu_count() or 1
        worth_starting = 1 + work // JOBS_PER_IMPORT
        wanted = self.jobs or min(usable, _MOST_WORKERS, worth_starting)
        return Pool(self.settings, max(1, min(wanted, free_memory() // memory)))

    def _run(self, pool: Pool, verb: str, jobs: Sequence[Job]) -> Iterator[Finished]:
        if jobs:
            yield from self.progress(pool.run(jobs), verb, len(jobs))


_NO_MODEL = Problem("request", "No model that matches can be built with these arguments.")


def _shown_name(job: TraceJob, order: Order) -> str:
    return (job.plain or job.request).target.removesuffix(order.inherited_call) or str(job)


def _match_job(request: TraceRequest) -> MatchJob:
    return MatchJob(request.target.partition("(")[0], request.scope)


def _trace_jobs(order: Order, matches: dict[ModelJob, Answer]) -> list[TraceJob]:
    """A job for each target of `order`, and for each that its globs match."""
    if order.form != "variants":
        return [_trace_job(request, order.rules, order.optional) for request in order.requests]
    optional: dict[TraceRequest, bool] = {}
    for request in order.requests:
        if not is_pattern(request.target):
            optional[request] = order.optional
            continue
        glob = _match_job(request)
        for name in matches[glob].text.splitlines():
            call = request.target.removeprefix(glob.pattern)
            optional.setdefault(replace(request, target=name + call), True)
    return [_trace_job(request, order.rules, optional[request]) for request in optional]


def _trace_job(request: TraceRequest, rules: Rules, optional: bool) -> TraceJob:
    applied = rules.applied(request)
    return TraceJob(applied, optional, None if applied == request else request)


def _precedence(job: TraceJob) -> tuple[bool, bool, str]:
    """Sorts the jobs of one request so that the strictest is last, whatever the pages' order."""
    return not job.optional, job.plain is None, repr(job.plain)


def _result(outcome: Outcome | None, key: str) -> OrderResult:
    if isinstance(outcome, Failed):
        return OrderResult(problems=(outcome.problem,))
    assert isinstance(outcome, Rendered)
    return OrderResult(outcome, outcome.problems, key)
