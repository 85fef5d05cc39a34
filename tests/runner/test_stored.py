"""Which stored file answers a request, and when it may be replaced."""

import pytest
from msgspec.structs import replace

from sphinx_modelgraph.errors import FormatError
from sphinx_modelgraph.graph import REVISION, read_graph, to_json
from sphinx_modelgraph.request import TraceRequest
from sphinx_modelgraph.runner import Store
from sphinx_modelgraph.runner.jobs import TraceJob
from tests.extension.models import FORMAT_1

GRAPH = read_graph(next(FORMAT_1.iterdir()))
PLAIN = TraceRequest("nets.Block", input="B,8,4,4")


def text(revision, **changes):
    return to_json(replace(GRAPH, revision=revision, **changes))


def test_a_trace_of_a_newer_tracer_is_used_and_never_overwritten(tmp_path):
    store, job = Store(tmp_path, checking=False), TraceJob(PLAIN)
    store.path(job).write_text(text(REVISION + 1), "utf-8")
    assert store.reconcile(job, text(REVISION)) == text(REVISION + 1)
    with pytest.raises(FormatError, match="upgrade"):
        store.reconcile(job, text(REVISION, parameters=1))
    assert read_graph(store.path(job)).revision == REVISION + 1


@pytest.mark.parametrize(("revision", "stands_in"), [(0, True), (REVISION, False)])
def test_only_the_first_releases_trace_stands_in_for_a_request_that_patterns_changed(
    tmp_path, revision, stands_in
):
    store, job = Store(tmp_path, checking=True), TraceJob(replace(PLAIN, mode="train"), plain=PLAIN)
    store.path(TraceJob(PLAIN)).write_text(text(revision), "utf-8")
    assert store.as_stored(job) == (TraceJob(PLAIN) if stands_in else job)
