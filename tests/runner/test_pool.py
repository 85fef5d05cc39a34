from sphinx_modelgraph.request import TraceRequest
from sphinx_modelgraph.runner.jobs import TraceJob, package_of
from sphinx_modelgraph.runner.pool import JOBS_PER_IMPORT, JobQueue


def queue_of(**counts):
    targets = [f"{package}.Net{n}" for package, count in counts.items() for n in range(count)]
    return JobQueue([TraceJob(TraceRequest(target)) for target in targets])


def taken_in_turns(queue, workers):
    """The packages of the jobs that each worker gets, until none takes any more."""
    taken = [[] for _ in range(workers)]
    busy = list(taken)
    while busy:
        mine = busy.pop(0)
        if job := queue.take(set(mine)):
            mine.append(package_of(job))
            busy.append(mine)
    return taken


def test_each_package_is_imported_by_one_worker():
    first, second = taken_in_turns(queue_of(a=3, b=5, c=4, d=2), 2)
    assert (first, second) == ([*"bbbbb", *"dd"], [*"cccc", *"aaa"])


def test_workers_share_one_package():
    assert taken_in_turns(queue_of(a=4), 2) == [["a", "a"], ["a", "a"]]


def test_a_worker_imports_another_package_only_for_enough_jobs():
    assert taken_in_turns(queue_of(a=JOBS_PER_IMPORT + 1, b=1), 2)[1] == ["b"]
    assert taken_in_turns(queue_of(a=JOBS_PER_IMPORT + 2, b=1), 2)[1] == ["b", "a", "a"]
