"""Checks of a layer table. A row holds only text, so its name must say which layers it counts."""

import re
from collections import defaultdict
from itertools import product
from math import prod
from typing import Any

from benchmarks.truth.evidence import SHAPE, Evidence, Report, has_shape, is_under
from benchmarks.truth.settings import layer_settings

Cells = dict[str, str]


def check_table(evidence: Evidence, table: Any, focus: str = "") -> Report:
    """Read `table` back against the evidence. `focus` is the module that it is limited to."""
    report = Report()
    if table.total is None:
        return report
    titles = [column.title for column in table.columns]
    *rows, total = (dict(zip(titles, r.cells, strict=True)) for r in (*table.rows, table.total))
    for column in (column.title for column in table.columns if column.numeric):
        holds = sum(_number(row, column) for row in rows) == _number(total, column)
        report.expect(holds, "total", column, "the rows do not add up to it")
    if not focus:
        whole = {"Parameters": evidence.graph.parameters, "FLOPs": evidence.flops(evidence.nodes)}
        for column in whole.keys() & total.keys():
            holds = _number(total, column) == whole[column]
            report.expect(holds, "total", column, f"the model has {whole[column]:,}")
    if "FLOPs per sample" in total and not focus:
        least, most = evidence.sample_flops(evidence.nodes)
        holds = least <= _number(total, "FLOPs per sample") <= most
        report.expect(holds, "flops", "Total", f"one sample costs {least:,.0f}")
    if "FLOPs" in total:
        says = any(re.match("FLOPs are for", note) for note in table.notes)
        report.expect(says, "flops", "notes", "nothing says what the FLOPs are for")
    by_name: dict[str, list[Cells]] = defaultdict(list)
    for row in rows:
        by_name[row["Layer"]].append(row)
    for name, same in by_name.items():
        if paths := _paths(name, evidence):
            _check_rows(evidence, same, paths, report)
    return report


def _number(row: Cells, column: str) -> int:
    return int(re.sub(r"\D", "", row.get(column, "")) or 0)


def _paths(name: str, evidence: Evidence) -> list[str]:
    """The modules that "layer3.1–5.conv2, bn2" names; none if it is not such a name."""
    if " … " in name:
        ends = _paths(name.replace(" … ", ", "), evidence)
        ran = [call.module for call in evidence.calls.values()]
        places = [at for at, path in enumerate(ran) if any(is_under(path, end) for end in ends)]
        return ran[places[0] : places[-1] + 1] if places else []
    first, *others = name.split(", ")
    parent = first.rpartition(".")[0]
    paths = _spelt_out(first, evidence)
    for other in others:
        paths += _spelt_out(f"{parent}.{other}", evidence) or _spelt_out(other, evidence) or [""]
    return paths if paths and all(paths) else []


def _spelt_out(name: str, evidence: Evidence) -> list[str]:
    def words(part: str) -> list[str]:
        if run := re.fullmatch(r"(.*?)(\d+)–(\d+)", part):
            return [f"{run[1]}{number}" for number in range(int(run[2]), int(run[3]) + 1)]
        return part.strip("{}").split(",")

    paths = [".".join(choice) for choice in product(*map(words, name.split(".")))]
    return paths if all(path in evidence.modules for path in paths) else []


def _check_rows(evidence: Evidence, rows: list[Cells], paths: list[str], report: Report) -> None:
    """Check the rows that have one name: there is one for each time that its modules ran."""
    prefixes = tuple({f"{path}." for path in paths})
    calls = [call for call in evidence.calls.values() if f"{call.module}.".startswith(prefixes)]
    ops = {op for call in calls for op in evidence.ops_of[call.id]}
    where = f"{rows[0]['Layer']} [{rows[0]['Type']}]"
    # Loose operations go by the name of the module that runs them, and may read another's weight.
    read = evidence.read_by(ops, evidence.preparation).union(*map(evidence.held, set(paths)))
    most = {"Parameters": evidence.count(read), "FLOPs": evidence.flops(ops)}
    for column, limit in most.items():
        stated = sum(_number(row, column) for row in rows)
        report.expect(stated <= limit, "name", where, f"{stated:,} {column} is more than {limit:,}")
    classes = {evidence.modules[path].type for path in paths}
    row = rows[0]
    if len(rows) == 1 and len(classes) == 1 and row["Type"].partition(" ")[0] in classes:
        own = evidence.outermost([call.id for call in calls if call.module in paths])
        counts_less = re.search(r"\((shared|counted elsewhere)\)", row["Type"])
        if len(own) == len(paths) and not counts_less and "Parameters" in row:
            least = evidence.count(evidence.read_by(op for c in own for op in evidence.ops_of[c]))
            holds = _number(row, "Parameters") >= least
            report.expect(holds, "parameters", where, f"its layers read {least:,}")
        repeat = re.search(r" ×(\d+)", row["Type"].partition("(")[0])
        if repeat and own and " · " not in row["Type"]:
            report.expect(int(repeat[1]) <= len(own), "count", where, f"{len(own)} are named")
    for row in rows:
        if shape := SHAPE.match(re.sub(r"^\d+ of ", "", row.get("Output shape", ""))):
            results = evidence.results(ops)
            holds = any(has_shape(result, shape[0]) for result in results)
            if not holds and " · " in row["Type"]:
                # A fused activation may see the same tensor in another shape.
                sizes = {prod(result.shape or ()) for result in results}
                others = (r for r in evidence.results(evidence.nodes) if has_shape(r, shape[0]))
                holds = any(prod(result.shape or ()) in sizes for result in others)
            is_shape = "×" in shape[0]
            report.expect(holds or not is_shape, "shape", where, f"none of it gives {shape[0]}")
        kind, settings = re.fullmatch(r"(\w*)(?: · \w+)* ?(.*)", row["Type"]).groups()
        layers = [evidence.modules[path] for path in paths if evidence.modules[path].type == kind]
        for phrase, holds in layer_settings(settings, [layers]):
            report.expect(holds, "setting", where, f"not all its layers have {phrase}")
