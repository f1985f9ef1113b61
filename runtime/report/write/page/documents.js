// The kinds of page: a report, a comparison, a sweep, an exploration, and one of those for each phase of a language model.

const BUSY_PERCENT = 5;

const capitalised = (word) => word[0].toUpperCase() + word.slice(1);
const modelName = (report) => `${report.model} ${report.options}`.trim();

function machineName(report) {
  return [
    `${report.target} target`,
    report.device,
    report.target === "cpu" && report.threads !== null && counted(report.threads, "thread"),
    report.software_device && "a software device, whose times say nothing about a GPU",
    report.precision,
  ].filter(Boolean).join(" · ");
}

function heading(title, subtitle) {
  document.title = printable(`${title} – irc`);
  return make("header", {}, make("div.mark", {}, "irc"),
    make("div", {}, make("h1", {}, title), make("div.soft", {}, subtitle)));
}

function reportPage(report, [text]) {
  return [heading(modelName(report), machineName(report)), reportView(report, text)];
}

// A bar from the middle, with the 95% interval as a line through it.
function changeBar(change, reach) {
  const place = (ms) => 0.5 + ms / reach / 2;
  const colour = { slower: "var(--bad)", faster: "var(--good)" }[change.verdict] ?? "var(--rest)";
  const margin = change.margin_ms ?? 0;
  return make("span.meter.wide", {}, span("i", 0.5, place(change.change_ms), colour),
    span("i.whisker", place(change.change_ms - margin), place(change.change_ms + margin)));
}

function changeColumns(items) {
  const reach = largest(items.map((change) => Math.abs(change.change_ms) + (change.margin_ms ?? 0)));
  const time = (ms) => (ms >= RESOLUTION_MS ? duration(ms) : "–");
  return [
    numberColumn("Old", (change) => change.old_ms, time),
    numberColumn("New", (change) => change.new_ms, time),
    numberColumn("Change", (change) => change.change_ms,
      (ms, change) => [signed(interval(ms, change.margin_ms)), changeBar(change, reach)]),
    {
      title: "Verdict", kind: "whole", key: (change) => change.verdict,
      show: (change) => make(`span.${change.verdict}`, {}, change.verdict),
    },
  ];
}

function moduleChanges(comparison) {
  const lines = moduleLines(comparison.modules, (module) => Math.max(module.old_ms, module.new_ms));
  return table([
    { title: "Module", show: (line) => make("span", { style: `margin-left: ${16 * line.depth}px` }, line.name) },
    numberColumn("Count", (line) => line.count, (count) => count),
    ...changeColumns(lines),
  ], lines);
}

function changes(comparison) {
  const launches = (side) => ({
    title: side === "old" ? "Was" : "Is",
    show: (change) => {
      const rows = change[`${side}_rows`];
      return rows.length === 1 ? comparison[side].instructions[rows[0]].op : `${rows.length} launches`;
    },
  });
  return table([
    {
      title: "Instruction", key: (change) => change.name,
      show: (change) => [make("code", {}, change.name), make("small", {}, listed(change.sources, 8))],
    },
    launches("old"),
    launches("new"),
    ...changeColumns(comparison.changes),
  ], comparison.changes);
}

function comparisonView(comparison) {
  const sides = [["old", comparison.old, "var(--rest)"], ["new", comparison.new, colourAt(0)]];
  const total = (report) => report.total_ms.trimmed_mean;
  const [low, high] = comparison.interval_percent;
  const both = (title, show) => ({ title, cells: sides.map(([, report]) => show(report)) });
  const parts = [
    both("Total time", (report) => interval(total(report), report.margins_ms.total)),
    both("Inside kernels", (report) => interval(report.kernel_ms, report.margins_ms.kernel)),
    both("Dispatch", (report) => interval(report.dispatch_ms, report.margins_ms.dispatch)),
    both("Unattributed", (report) => signed(interval(report.unattributed_ms, report.margins_ms.unattributed))),
    both("Launches", launchesOf),
    both("Median", (report) => duration(report.total_ms.median)),
    both("90th percentile", (report) => duration(report.total_ms.p90)),
    both("Compile time", (report) => duration(report.compile_ms)),
  ];
  return make("div.grid", {},
    make("section.figures", {},
      figure("Change", signed(percent(comparison.change_percent)),
        high === null ? "too few samples for an interval" : `95% interval ${signed(percent(low))} to ${signed(percent(high))}`,
        comparison.verdict),
      figure("Verdict", comparison.verdict === "unclear" ? "within the noise" : comparison.verdict,
        `${fixed(100 / (100 + comparison.change_percent), 2)} times the speed`, comparison.verdict),
      comparison.output_error !== null && figure("Outputs apart", errorText(comparison.output_error), "relative, in the 2-norm"),
      figure("Old", duration(total(comparison.old)), modelName(comparison.old)),
      figure("New", duration(total(comparison.new)), modelName(comparison.new))),
    card(6, "Latency", legend(sides.map(([name, , colour]) => [name, colour])),
      histogram(sides.map(([name, report, colour]) =>
        ({ samples: report.samples_ms, colour, marks: [[name, total(report)]] })))),
    card(6, "Accounts", "± gives 95% intervals", table([
      { title: " ", show: (part) => part.title },
      ...["Old", "New"].map((title, i) => ({ title, kind: "number", show: (part) => part.cells[i] })),
    ], parts)),
    comparison.modules.length > 0 && card(12, "Modules", "", moduleChanges(comparison)),
    card(12, "Changes", "rows are matched by their source nodes; largest first", changes(comparison)));
}

function comparisonPage(comparison, texts) {
  const starved = Math.max(comparison.old.starved_percent, comparison.new.starved_percent);
  const busy = starved > BUSY_PERCENT ? ` · threads had no CPU for ${percent(starved, 0)} of the time` : "";
  const machines = new Set([comparison.old, comparison.new].map(machineName));
  const method = comparison.alternated
    ? `measured in alternation, ${counted(comparison.old.samples_ms.length, "round")}`
    : "saved reports: drift of the machine between the two runs is not accounted for";
  return [
    heading(`${modelName(comparison.old)} → ${modelName(comparison.new)}`, `${[...machines].join(" → ")} · ${method}${busy}`),
    // Of a saved report, only what a comparison needs is read.
    !comparison.alternated ? comparisonView(comparison) : tabs([
      ["Comparison", () => comparisonView(comparison)],
      ["Old report", () => reportView(comparison.old, texts[0])],
      ["New report", () => reportView(comparison.new, texts[1])],
    ]),
  ];
}

const overheadOf = (report) => report.dispatch_ms + report.dry_run_ms;

function sweepFits(sweep) {
  const time = (ms) => (ms > 0 ? duration(ms) : "uncertain");
  const cost = (label, { target, fit }, key) => figure(`${label} on ${target}`, time(fit.total[key]),
    `dispatch ${time(fit.dispatch[key])}, kernel ${time(fit.kernel[key])}`);
  const fitted = sweep.targets.filter(({ fit }) => fit !== null);
  return fitted.length > 0 && make("section.figures", {}, fitted.map((target) => [
    cost("Fixed cost", target, "fixed_ms"),
    cost("Cost per step", target, "step_ms"),
    figure("Worst miss", percent(target.fit.worst_error_percent, 0), "of the fitted line"),
  ]));
}

function sweepChart(sweep, parts) {
  const series = sweep.targets.flatMap(({ target, reports }, t) => parts.map(([part, timeOf], p) => ({
    name: `${target} ${part}`, colour: colourAt(t), dashed: p > 0,
    points: reports.map((report, i) => [sweep.values[i], timeOf(report)]),
  })));
  return [legend(sweep.targets.map(({ target }, t) => [target, colourAt(t)])), lineChart(sweep.dimension, series)];
}

function sweepTable(sweep) {
  const columns = sweep.targets.flatMap(({ target, reports }) => {
    const total = (i) => reports[i].total_ms.trimmed_mean;
    const step = (i) => (total(i) - total(0)) / (sweep.values[i] - sweep.values[0]);
    const time = (ms) => (Number.isFinite(ms) && ms > 0 ? duration(ms) : "–");
    return [
      numberColumn(`${target} total`, total, time),
      numberColumn("kernel", (i) => (reports[i].kernel_ms > 0 ? reports[i].kernel_ms : null), time),
      numberColumn("dispatch", (i) => overheadOf(reports[i]), time),
      numberColumn("per step", (i) => (Number.isFinite(step(i)) ? step(i) : null), time),
    ];
  });
  const value = (i) => sweep.values[i];
  return table([{ title: sweep.dimension, key: value, show: value }, ...columns], [...sweep.values.keys()]);
}

function sweepPage(sweep, [text]) {
  const first = sweep.targets.map(({ reports }) => reports[0]);
  const overview = () => make("div.grid", {},
    sweepFits(sweep),
    card(6, "Total time", "", sweepChart(sweep, [["total", (report) => report.total_ms.trimmed_mean]])),
    card(6, "Kernels and dispatch", "dispatch is dashed, and includes the dry run",
      sweepChart(sweep, [["kernels", (report) => report.kernel_ms], ["dispatch", overheadOf]])),
    card(12, "Measurements", "per step is the rise in the total since the first row, over the steps", sweepTable(sweep)));
  const points = sweep.targets.flatMap(({ target, reports }) => reports.map((report, i) =>
    [`${target}, ${sweep.dimension} = ${sweep.values[i]}`, () => reportView(report, text)]));
  return [
    heading(`${first[0].model}, swept over ${sweep.dimension}`, first.map(machineName).join("; ")),
    tabs([["Sweep", overview], ...points]),
  ];
}

function phaseFigures(language) {
  const speed = ([name, report]) => figure(capitalised(name), `${fixed(report.items_per_s, 1)} tokens/s`,
    `${counted(report.tokens, "token")}; the probe costs ${percent(100 * report.probe_ms / report.total_ms.trimmed_mean)}`);
  return make("section.figures", {}, Object.entries(language.phases).map(speed),
    language.time_to_first_token_ms !== null && figure("Time to first token", duration(language.time_to_first_token_ms),
      `${duration(language.start_to_first_token_ms)} from the start of compiling`));
}

function phasesPage(language, texts) {
  const pages = Object.entries(language.phases).map(([name, part]) => [name, pageOf(part, texts)]);
  const [top] = pages[0][1];
  return [
    top,
    ...("time_to_first_token_ms" in language ? [make("div.grid", {}, phaseFigures(language))] : []),
    tabs(pages.map(([name, [, ...rest]]) => [capitalised(name), () => rest.flat()])),
  ];
}

function pageOf(contents, texts) {
  const pages = { report: reportPage, comparison: comparisonPage, sweep: sweepPage, exploration: explorationPage, phases: phasesPage };
  return pages[contents.kind](contents, texts);
}

{
  const data = JSON.parse(document.getElementById("data").textContent);
  document.body.append(
    ...pageOf(data.document, data.sources).flat(),
    make("footer", {}, `Measured by irc ${data.document.irc}.`));
  followPointerWithTips();
}
