"""Checks the forms of a report on a prefill of 17 in chunks of 8, and a decode of 5."""

import csv
import json
import math
from pathlib import Path

document = json.loads(Path("report.json").read_text())
prefill, decode = document["phases"]["prefill"], document["phases"]["decode"]
for report, tokens in ((prefill, 17), (decode, 1)):
    total = report["total_ms"]["trimmed_mean"]
    assert report["kind"] == "report" and report["memory_bytes"]["state"] == 2 * 2 * 1024 * 16 * 2
    assert math.isclose(report["items_per_s"], 1000 * tokens / total)
    assert math.isclose(sum(row["time_ms"] for row in report["instructions"]), report["kernel_ms"])
    assert 0 <= report["probe_ms"] < report["raw_ms"]
assert (prefill["tokens"], decode["tokens"], decode["first_position"]) == (17, 5, 17)
assert document["time_to_first_token_ms"] == prefill["total_ms"]["trimmed_mean"]


def flops(report, source):
    rows = report["instructions"]
    return sum(row["flops"] for row in rows if any(s["name"] == source for s in row["sources"]))


# Two chunks and a single token. Ops that are fused with the product add a little.
for report, tokens in ((prefill, 17), (decode, 1)):
    assert 1 <= flops(report, "layers/0/attention/attn_q") / (2 * 64 * 64 * tokens) < 1.2

# Only the last token has logits. Each query sees the keys up to its own; decode's middle one, 20.
assert 1 <= flops(prefill, "head/output") / (2 * 64 * 274) < 1.2
deeper = json.loads(Path("deeper.json").read_text())["phases"]["prefill"]
for report, keys in ((deeper, 17 * 18 / 2), (decode, 20)):
    assert 1 <= flops(report, "layers/0/attention/attend") / (4 * 64 * keys) < 1.2
assert {row["count"] for row in prefill["instructions"]} == {1, 2}

with Path("report.csv").open() as file:
    phases = [row["phase"] for row in csv.DictReader(file)]
assert phases == [
    name for name in ("prefill", "decode") for _ in document["phases"][name]["instructions"]
]
events = json.loads(Path("trace.json").read_text())["traceEvents"]
names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
assert list(names.values()) == ["prefill: model.gguf", "decode: model.gguf"]
