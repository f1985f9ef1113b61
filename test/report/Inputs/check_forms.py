"""check_forms.py STEM: STEM.txt, .json, .csv and .trace hold one measurement, and it adds up."""

import csv
import json
import math
import re
import sys
from pathlib import Path

stem = sys.argv[1]
report = json.loads(Path(f"{stem}.json").read_text())
rows = report["instructions"]


def same(a, b):
    assert math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12), (a, b)


assert report["schema"] == 1 and report["threads"] >= 1
assert report["compile_ms"] > 0 and report["first_run_ms"] > 0
for key in ("profiler_overhead_ms", "wait_ms", "transfer_ms"):
    assert math.isfinite(report[key])

total = report["total_ms"]
samples = sorted(report["samples_ms"])
middle = samples[len(samples) // 4 : len(samples) - len(samples) // 4]
same(total["trimmed_mean"], sum(middle) / len(middle))
same(total["mean"], sum(samples) / len(samples))
order = [total[key] for key in ("min", "median", "p90", "p95", "p99", "max")]
assert order == sorted(order) and (order[0], order[-1]) == (samples[0], samples[-1])

same(report["kernel_ms"], sum(row["time_ms"] for row in rows))
parts = sum(report[f"{part}_ms"] for part in ("kernel", "dispatch", "dry_run", "unattributed"))
same(total["trimmed_mean"], parts - report["overlap_ms"])
stakes = [finding["stake_ms"] for finding in report["findings"]]
assert stakes == sorted(stakes, reverse=True)

text = Path(f"{stem}.txt").read_text(encoding="utf-8")
assert all(len(line) <= 100 for line in text.splitlines())
summary = text.split("Summary:")[1].split("Batch size")[0]
tenths = [int(whole + tenth) for whole, tenth in re.findall(r"(\d+)\.(\d)%", summary)]
assert sum(tenths) == (1000 if rows else 0), tenths

with open(f"{stem}.csv", newline="", encoding="utf-8") as file:
    records = list(csv.DictReader(file))
for record, row in zip(records, rows, strict=True):
    same(float(record["time_ms"]), row["time_ms"])
    same(float(record["flops"]), row["flops"])
    same(float(record["bytes"]), row["bytes"])

events = json.loads(Path(f"{stem}.trace").read_text())["traceEvents"]
tracks = [event["tid"] for event in events if event["name"] == "thread_name"]
assert len(tracks) == max(len(report["thread_times"]), 1)
slices = [event for event in events if event["ph"] == "X"]
assert [s["name"] for s in slices if s["tid"] == tracks[0]] == [row["name"] for row in rows]
for track in tracks:
    end = 0
    for event in (s for s in slices if s["tid"] == track):
        assert event["ts"] >= end - 1e-6 and event["dur"] >= 0, "slices overlap"
        end = event["ts"] + event["dur"]
