// The cards of one report.

const COLOURS = 8;
const GROUPS_LISTED = 7;
const MOST_UNFOLDED = 30;
const MOST_NODES_LISTED = 30;
const colourAt = (index) => (index < COLOURS ? `var(--c${index})` : "var(--rest)");

function rowTime(row) {
  const isEstimate = row.estimated && row.time_ms >= RESOLUTION_MS * row.count;
  return row.count === 0 ? "not run" : (isEstimate ? "~" : "") + measured(row.time_ms, row.count);
}

const launchesOf = (report) => sum(report.instructions, (row) => row.count);
const rowLimit = (row) => row.level ?? row.bound;
const sourceName = (source) => (source.line === null ? source.name : `${source.name} (line ${source.line})`);

function listed(names, most) {
  const rest = names.length - most;
  return rest > 1 ? `${names.slice(0, most).join(", ")}, and ${rest} more` : names.join(", ");
}

function rowTip(row) {
  return [
    `${row.name}: ${row.op}`,
    `row ${row.index}, ${rowTime(row)}`,
    row.ceiling_percent !== null && `${ceilingPercent(row.ceiling_percent)} of its ceiling; bound by ${rowLimit(row)}`,
    row.shapes,
    row.schedule,
    row.sources.length > 0 && `from ${listed(row.sources.map(sourceName), 6)}`,
  ];
}

// The instructions, each with its place, its group's colour, and what pointing at it does.
function decoratedRows(report, colours, choose) {
  let clock = 0;
  return report.instructions.map((instruction, index) => {
    const row = { ...instruction, index, start_ms: clock, colour: colours.get(instruction.op) };
    row.pointing = { "data-row": index, tip: () => rowTip(row), click: () => choose(row) };
    clock += Math.max(row.raw_ms, 0);
    return row;
  });
}

function groupColours(report) {
  const colours = new Map();
  for (const group of report.summary) {
    colours.set(group.op, colours.get(group.op) ?? colourAt(colours.size));
  }
  return colours;
}

function reportFigures(report) {
  const total = report.total_ms.trimmed_mean;
  const margins = report.margins_ms;
  const share = (ms) => percent(100 * ms / total);
  const part = (ms) => (ms < 0 || ms > 1.05 * (total + Math.max(report.overlap_ms, 0)) ? "uncertain" : share(ms));
  const overhead = report.dispatch_ms + report.dry_run_ms;
  const rate = report.items_per_s;
  return make("section.figures", {},
    figure("Total time", duration(total),
      `${margins.total === null ? "" : `± ${share(margins.total)}, `}${counted(report.samples_ms.length, "sample")}`),
    figure("Rate", `${fixed(rate, rate < 10 ? 2 : rate < 1e3 ? 1 : 0)}/s`, `batch size ${report.batch}`),
    figure("Inside kernels", part(report.kernel_ms), counted(launchesOf(report), "launch", "launches")),
    figure("Dispatch and dry run", part(overhead), measured(overhead)),
    figure("Unattributed", signed(share(report.unattributed_ms)), interval(report.unattributed_ms, margins.unattributed)),
    figure("Profiler overhead", signed(share(report.profiler_overhead_ms)), "not in the total"));
}

function breakdown(report, colours) {
  const groups = report.summary.map((group) => ({ ...group, colour: colours.get(group.op) }));
  const rest = groups.length > GROUPS_LISTED + 1 && groups[0].shapes === null ? groups.splice(GROUPS_LISTED) : [];
  const other = { colour: "var(--rest)", ceiling_percent: null };
  if (rest.length > 0) {
    const [time_ms, count] = [sum(rest, (group) => group.time_ms), sum(rest, (group) => group.count)];
    groups.push({ ...other, op: `${rest.length} other groups`, time_ms, count });
  }
  groups.push({
    ...other, op: "dispatch and dry run", colour: "var(--soft)", count: null,
    time_ms: report.dispatch_ms + report.dry_run_ms,
  });
  const whole = sum(groups, (group) => Math.max(group.time_ms, 0));
  const share = (group) => 100 * Math.max(group.time_ms, 0) / whole;
  return [
    make("div.stack", {}, groups.map((group) => make("div", {
      style: `flex: ${share(group)} 0 0; background: ${group.colour}`,
      tip: () => [group.op, `${duration(group.time_ms)}, ${percent(share(group))}`],
    }))),
    table([
      { title: "Group", show: (group) => [swatch(group.colour), group.op, group.shapes && make("small", {}, group.shapes)] },
      numberColumn("Launches", (group) => group.count, (count) => count ?? ""),
      numberColumn("Time", (group) => group.time_ms, (ms) => measured(ms)),
      numberColumn("Share", share, (value) => percent(value)),
      numberColumn("Of ceiling", (group) => group.ceiling_percent,
        (value, group) => value !== null && [ceilingPercent(value), meter(value / 100, group.colour)]),
    ], groups),
  ];
}

function findings(report) {
  if (report.findings.length === 0) {
    return note("Nothing in this measurement stands out.");
  }
  return report.findings.map((finding) => make("div.finding", {},
    make("b", {}, finding.stake_ms > 0 ? duration(finding.stake_ms) : "–"),
    make("span", {}, unbroken(finding.message))));
}

// Lines break after a slash in a name, and between types in shapes.
const breakable = (name) => name.split(/(?<=\/)/).map((part) => [part, make("wbr")]);
const wholeTypes = (shapes) => shapes.replace(/(?<!\]), /g, ",\u00a0").replace("-> ", "→\u00a0");

function instructionColumns(report, rows) {
  const whole = sum(rows, (row) => Math.max(row.time_ms, 0));
  const slowest = largest((rows.length > MOST_UNFOLDED ? foldedRows(rows) : rows).map((row) => row.time_ms));
  const rate = (value) => (value > 0 ? fixed(value, 1) : "–");
  return [
    { title: "Row", kind: "whole", key: (row) => row.index, show: (row) => row.index },
    {
      title: "Instruction", kind: "name", key: (row) => row.name,
      show: (row) => [
        row.module && make("div", {}, breakable(row.module)), make("code", {}, breakable(row.name)),
        make("small", { tip: () => row.sources.map(sourceName) }, breakable(listed(row.sources.map(sourceName), 2))),
      ],
    },
    {
      title: "Op", kind: "op", key: (row) => row.op,
      show: (row) => [swatch(row.colour), row.op, make("small", {}, wholeTypes(row.shapes)), make("small", {}, row.schedule)],
    },
    numberColumn("Count", (row) => row.count, (count) => count),
    numberColumn("Time", (row) => row.time_ms, (_, row) => rowTime(row)),
    report.isolated_ms !== null && numberColumn("Alone", (row) => Math.max(row.isolated_ms, 0), (ms) => duration(ms)),
    numberColumn("Share", (row) => Math.max(row.time_ms, 0),
      (ms, row) => [percent(100 * ms / whole), meter(ms / slowest, row.colour)]),
    report.thread_times.length > 1 &&
      numberColumn("Wait", (row) => row.wait_ms, (ms) => (ms > 0 ? duration(ms) : "–")),
    numberColumn("GFLOP/s", (row) => row.gflops, rate),
    numberColumn("GB/s", (row) => row.gb_per_s, rate),
    numberColumn("Of ceiling", (row) => row.ceiling_percent, ceilingPercent),
    { title: "Bound by", kind: "whole", key: (row) => rowLimit(row) ?? "", show: (row) => rowLimit(row) ?? "–" },
  ].filter(Boolean);
}

// A filter such as "#12" picks one row. The result's `choose` method sets such a one, and `within`
// keeps to a module.
function instructions(report, rows) {
  const list = table(instructionColumns(report, rows), []);
  const filter = make("input", {
    type: "search", placeholder: "Filter by module, name, op or #row", "aria-label": "Filter", input: apply,
  });
  const folding = make("input", { type: "checkbox", checked: rows.length > MOST_UNFOLDED ? "" : null, change: apply });
  const place = make("span.soft");
  let module = "";
  function apply() {
    const wanted = filter.value.toLowerCase();
    const words = (row) => [row.name, row.op, row.module, ...row.sources.map((source) => source.name)];
    const chosen = rows.filter((row) => wanted === `#${row.index}` ||
      (isWithin(foldedPath(row.module), module) && words(row).some((word) => word.toLowerCase().includes(wanted))));
    fill(place, module && `within ${module}`);
    list.list(folding.checked ? foldedRows(chosen) : chosen);
  }
  const controls = make("div.controls", {}, filter, make("label", {}, folding, "Fold repeated layers"), place);
  const element = card(12, "Instructions", "a heading sorts", controls, list);
  element.id = "instructions";
  element.choose = (row) => {
    filter.value = `#${row.index}`;
    apply();
    element.scrollIntoView({ block: "nearest" });
  };
  element.within = (path) => {
    module = path;
    apply();
  };
  apply();
  return element;
}

// For each line, or for each node's name, the rows that run it and what became of it otherwise.
function fatesBy(keyOf, report, rows) {
  const fates = new Map();
  const at = (key) => fates.get(key) ?? fates.set(key, { rows: new Set(), fused: false }).get(key);
  for (const row of rows) {
    const keys = new Set(row.sources.map(keyOf));
    for (const key of keys) {
      at(key).rows.add(row);
      at(key).fused ||= keys.size > 1;
    }
  }
  for (const elided of report.elided) {
    at(keyOf(elided)).fate = elided.fate;
  }
  for (const fate of fates.values()) {
    fate.rows = [...fate.rows];
    fate.ms = sum(fate.rows, (row) => Math.max(row.time_ms, 0));
  }
  return fates;
}

function source(report, rows, text) {
  const fates = fatesBy((entry) => (text === null ? entry.name : entry.line), report, rows);
  const lines = text === null
    ? [...fates].map(([name, fate]) => ({ text: name, fate }))
    : text.replace(/\r?\n$/, "").split(/\r?\n/).map((line, i) => ({ number: i + 1, text: line, fate: fates.get(i + 1) }));
  const slowest = largest([...fates.values()].map((fate) => fate.ms));
  const runs = (line) => line.fate?.rows.length > 0;
  const where = ({ fate }) => `${fate.fused ? "fused in" : "in"} ` +
    (fate.rows.length > 1 ? `${fate.rows.length} rows` : `row ${fate.rows[0].index}`);
  const list = table([
    { kind: "number", show: (line) => runs(line) && [duration(line.fate.ms), meter(line.fate.ms / slowest, line.fate.rows[0].colour)] },
    { kind: "whole.soft", show: (line) => (runs(line) ? where(line) : line.fate?.fate) },
    { kind: "number.soft.code", show: (line) => line.number },
    { kind: "code.text", show: (line) => line.text },
  ], lines);
  list.classList.add("source");
  const unit = text === null ? "node" : "line";
  const isLong = text === null && lines.length > MOST_NODES_LISTED;
  return card(12, "Source", `a fused ${unit} shows the whole time of the launches that it is part of`,
    isLong ? make("details", {}, make("summary", {}, counted(lines.length, "node")), list) : list);
}

function accounts(report) {
  const difference = (name, key) => [name, interval(report[`${key}_ms`], report.margins_ms[key])];
  const plain = (name, ms) => [name, measured(ms)];
  const part = (name, key) => (report[`${key}_ms`] < RESOLUTION_MS ? plain(name, 0) : difference(name, key));
  return facts([
    ["Total time", interval(report.total_ms.trimmed_mean, report.margins_ms.total)],
    part("Inside kernels", "kernel"),
    report.thread_times.length > 1 && plain("… of that, waiting", report.wait_ms),
    part("Dispatch", "dispatch"),
    report.target === "vulkan" && plain("… of that, submit and wait", report.submit_ms),
    part("Dry run", "dry_run"),
    report.overlap_ms !== 0 && part("Saved by overlap", "overlap"),
    difference("Unattributed", "unattributed"),
    difference("Profiler overhead", "profiler_overhead"),
    plain("Transfers", report.transfer_ms),
    report.sync_each && plain("Sum with waits", report.raw_ms),
    report.isolated_ms !== null && plain("Sum run alone", report.isolated_ms),
  ]);
}

function setUp(report) {
  const stages = report.stages.filter((stage) => stage.time_ms >= report.compile_ms / 100);
  const memory = report.memory_bytes;
  return facts([
    ["Compile time", duration(report.compile_ms)],
    ...stages.map((stage) => [`… ${stage.name}`, duration(stage.time_ms)]),
    ["First run", duration(report.first_run_ms)],
    ["Weights", byteSize(memory.weights)],
    ...(memory.state ? [["State", byteSize(memory.state)]] : []),
    ["Arena", byteSize(memory.arena)],
    ["Inputs and outputs", byteSize(memory.inputs_and_outputs)],
    ["Process peak", byteSize(memory.peak)],
  ]);
}

function conditions(report) {
  return facts([
    ...report.inputs.map((input) => [[input.name, make("small", {}, input.origin)], input.type]),
    ["Code for", report.machine || report.target],
    ["Runs in a sample", report.runs_per_sample],
    report.cold && ["Caches", "cold"],
    report.pause_ms > 0 && ["Pause before each run", duration(report.pause_ms)],
    ...report.thread_times.map((thread, i) => [`Thread ${i}`,
      `busy ${duration(Math.max(thread.busy_ms, 0))}, waiting ${duration(Math.max(thread.wait_ms, 0))}`]),
  ]);
}

function reportView(report, text) {
  const colours = groupColours(report);
  const rows = decoratedRows(report, colours, (row) => list.choose(row));
  const list = instructions(report, rows);
  const total = report.total_ms;
  const marks = [["median", total.median], ["p90", total.p90], ["p99", total.p99]];
  return make("div.grid", {},
    reportFigures(report),
    card(7, "Where the time goes", "", breakdown(report, colours)),
    card(5, "Findings", "by the time at stake", findings(report)),
    report.modules.length > 0 && card(12, "Modules", "width is time, colour the heaviest launch's group; click to zoom, and to filter the instructions",
      icicle(report, rows, list.within)),
    card(12, "Timeline", "a typical run; gaps are waiting and dispatch; drag to zoom", timeline(report, rows)),
    card(6, "Roofline", report.ceilings_disturbed
      ? "the ceilings were measured on a busy machine" : "each launch against this machine's measured ceilings",
      roofline(report, rows)),
    card(6, "Latency", `from ${duration(total.min)} to ${duration(total.max)}`,
      histogram([{ samples: report.samples_ms, colour: colourAt(0), marks }])),
    list,
    (text !== null || rows.some((row) => row.sources.length > 0)) && source(report, rows, text),
    card(4, "Accounts", "± gives 95% intervals", accounts(report)),
    card(4, "Compiling and memory", "", setUp(report)),
    card(4, "Inputs and conditions", "", conditions(report)));
}
