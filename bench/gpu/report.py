"""The results of a GPU check as Markdown. `python -m bench.gpu.report DIR...` joins several."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from bench.gpu.run import Record, Run
from bench.gpu.workloads import WORKLOADS
from bench.tables import ABSENT, as_line, duration, markdown, size, times, verdict


def _latest(records: list[Record], *keys: str) -> list[Record]:
    return list({tuple(record[key] for key in keys): record for record in records}.values())


def _machine(run: Run) -> Iterator[str]:
    for record in run.find("machine"):
        yield as_line(record["facts"])


def _fit(run: Run) -> Iterator[str]:
    rows, ratios, error_ratios = [], [], []
    for name, workload in WORKLOADS.items():
        peers = _latest(run.find("fit", workload=name, library="cuML"), "trees", "memory")
        fits = _latest(run.find("fit", workload=name, library="gpuforest"), "trees")
        for n_trees in sorted({record["trees"] for record in peers + fits}):
            ours = next((record for record in fits if record["trees"] == n_trees), None)
            rivals = [record for record in peers if record["trees"] == n_trees]
            peer = min(rivals, key=lambda record: record["seconds"], default=None)
            ratio = ABSENT
            if ours and peer and abs(ours["data"] - peer["data"]) > 1e-9 * abs(ours["data"]):
                ratio = "OTHER DATA"
            elif ours and peer:
                ratios.append(peer["seconds"] / ours["seconds"])
                error_ratios.append(ours["error"] / peer["error"])
                ratio = times(ratios[-1])
            depth = workload.max_depth or "full"
            setup = peer["memory"] if peer else ABSENT
            sides = zip(_fit_cells(ours), _fit_cells(peer), strict=True)
            cells = [cell for pair in sides for cell in pair]
            rows.append([workload.title, depth, n_trees, *cells[:2], ratio, *cells[2:], setup])
    if rows:
        header = ["Data", "Depth", "Trees", "Fit", "cuML", "Speed-up", "Error", "cuML's error"]
        yield markdown([*header, "Memory", "cuML's memory", "cuML's best set-up"], rows)
        yield (
            "Error is the held-out RMSE or error rate. Memory is the peak on the device, beyond "
            "the input. Where cuML would outlast the time, both sides also grew fewer trees."
        )
    if ratios:
        mean, least, errors = geometric_mean(ratios), min(ratios), geometric_mean(error_ratios)
        yield (
            f"Over {len(ratios)} workloads: {times(mean)} cuML's speed on the geometric mean "
            f"(target 4x: {verdict(mean >= 4)}), at least {times(least)} (target 2x: "
            f"{verdict(least >= 2)}). The error is {errors:.3f} times cuML's on the geometric "
            f"mean, and at most {max(error_ratios):.3f} times."
        )


def _fit_cells(record: Record | None) -> list[str]:
    if record is None:
        return [ABSENT] * 3
    return [duration(record["seconds"]), f"{record['error']:.4f}", size(record["peak_bytes"])]


def _predict(run: Run) -> Iterator[str]:
    records = _latest(run.find("predict"), "workload")
    if not records:
        return
    ratios = [record["peer_seconds"] / record["seconds"] for record in records]
    header = ["Data", "Trees", "Nodes", "Rows", "Predict", "nvForest", "Speed-up", "Agreement"]
    rows = (
        [
            WORKLOADS[record["workload"]].title,
            f"{record['trees']}, each on {record['max_samples'] or 1:.0%} of the data",
            *(f"{record['nodes']:,}", f"{record['rows']:,}"),
            *(duration(record["seconds"]), duration(record["peer_seconds"]), times(ratio)),
            f"{record['agreement']:.3%}",
            f"{record['layout']}, chunk size {record['chunk_size'] or 'automatic'}",
        ]
        for record, ratio in zip(records, ratios, strict=True)
    )
    yield markdown([*header, "nvForest's best set-up"], rows)
    mean = geometric_mean(ratios)
    yield (
        f"{times(mean)} nvForest's speed on the geometric mean (target 2x: {verdict(mean >= 2)}), "
        "on the same trees, with nvForest in single precision. Agreement is the share of rows "
        "with the same prediction, but for rounding."
    )


def _host(run: Run) -> Iterator[str]:
    rows = [
        [
            *(WORKLOADS[record["workload"]].title, record["trees"], record["library"]),
            *(duration(record["seconds"]), f"{record['error']:.4f}"),
        ]
        for record in _latest(run.find("host"), "workload", "library")
    ]
    if rows:
        yield markdown(["Data, as NumPy arrays", "Trees", "Library", "Fit", "Error"], rows)


def _engine_cells(record: Record) -> list[str]:
    gpu, cpu = record["gpu"], record["cpu"]
    return [record["trees"], duration(gpu), duration(cpu), times(cpu / gpu)]


def _engines(run: Run) -> Iterator[str]:
    header = ["Trees", "GPU", "CPU", "Speed-up"]
    if records := _latest(run.find("break-even"), "job", "rows"):
        rows = (
            [record["job"], f"{record['rows']:,}", *_engine_cells(record)] for record in records
        )
        yield markdown(["Break-even, from NumPy arrays", "Rows", *header], rows)
    if records := _latest(run.find("feature"), "name"):
        rows = ([record["name"], _shape(record), *_engine_cells(record)] for record in records)
        yield markdown(["Feature (target 10x)", "Data", *header], rows)


def _kinds(run: Run) -> Iterator[str]:
    rows = [
        [one["name"], _shape(one), one["trees"], duration(one["fit"]), duration(one["predict"])]
        for one in _latest(run.find("kind"), "name")
    ]
    if rows:
        yield markdown(["Kind", "Data", "Trees", "Fit", "Predict"], rows)


def _shape(record: Record) -> str:
    return " x ".join(f"{length:,}" for length in record["shape"])


def _facts(run: Run) -> Iterator[str]:
    lines = [
        f"- First fit of a {record['task']}, with nothing compiled: {duration(record['seconds'])} "
        f"(target 15 s: {verdict(record['seconds'] < 15)}); the next: {duration(record['again'])}."
        for record in _latest(run.find("first fit"), "task")
    ]
    lines += [
        f"- GPU against CPU, {_shape(record)}, {record['task']}, {record['trees']} trees: "
        + (f"DIFFERENT {', '.join(record['different'])}." if record["different"] else "same bits.")
        for record in _latest(run.find("parity"), "task")
    ]
    lines += [
        f"- {record['cells']:,} cells, signal in the last column: fitted in "
        f"{duration(record['seconds'])}, with {record['error']:.4%} of the rows wrong."
        for record in run.find("huge")[-1:]
    ]
    if lines:
        yield "\n".join(lines)


def _steps(run: Run) -> Iterator[str]:
    rows = (
        [
            *(record["name"], f"{record['seconds']:.0f} s"),
            f"FAILED: {record['problem'][:300]}" if record["problem"] else "passed",
            record.get("note", "")[:100],
        ]
        for record in _latest(run.find("step"), "name")
    )
    yield markdown(["Step", "Time", "Result", "Last line"], rows)


def render(run: Run) -> str:
    sections = (_machine, _engines, _kinds, _host, _facts, _predict, _fit, _steps)
    return "\n\n".join(block for section in sections for block in section(run)) + "\n"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        joined = Run(Path(folder))
        joined.results.write_text(
            "".join(Run(Path(out)).results.read_text() for out in sys.argv[1:])
        )
        print(render(joined))


if __name__ == "__main__":
    main()
