// Axes, and the charts that are drawn on them.

const CHART = { width: 580, height: 270, left: 50, right: 14, top: 14, bottom: 38 };
const MOST_DOTS = 2000;

// An axis maps a value to a fraction of its length, and has `ticks`.
function linearAxis(low, high, count = 5) {
  const range = high - low || Math.abs(high) || 1;
  const power = 10 ** Math.floor(Math.log10(range / count));
  const step = power * [1, 2, 5, 10].find((factor) => range / (power * factor) <= count * 1.4);
  const ticks = [];
  for (let i = Math.ceil(low / step); i * step <= low + range; i++) {
    ticks.push(i * step);
  }
  return Object.assign((value) => (value - low) / range, { ticks, low, high });
}

function logAxis(low, high) {
  const [from, to] = [Math.log10(low), Math.log10(high)];
  const ticks = [];
  for (let power = Math.floor(from); power <= to; power += Math.ceil((to - from) / 8)) {
    ticks.push(...(to - from < 2.5 ? [1, 2, 5] : [1]).map((factor) => factor * 10 ** power));
  }
  return Object.assign((value) => (Math.log10(value) - from) / (to - from),
    { ticks: ticks.filter((tick) => tick >= low && tick <= high), low, high });
}

// Each of `across` and `up` has an `axis`, a `title` and a `format` for its ticks. `draw` gets the
// functions that place values, and returns the marks.
function chart(name, across, up, draw) {
  const { width, height, left, right, top, bottom } = CHART;
  const x = (value) => left + across.axis(value) * (width - left - right);
  const y = (value) => height - bottom - up.axis(value) * (height - top - bottom);
  const centred = { "text-anchor": "middle" };
  return make("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name },
    up.axis.ticks.map((tick) => [
      make("line.rule", { x1: left, x2: width - right, y1: y(tick), y2: y(tick) }),
      make("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, up.format(tick)),
    ]),
    across.axis.ticks.map((tick) => [
      make("line.rule", { x1: x(tick), x2: x(tick), y1: top, y2: height - bottom }),
      make("text", { x: x(tick), y: height - bottom + 15, ...centred }, across.format(tick)),
    ]),
    make("text", { x: (left + width) / 2, y: height - 4, ...centred }, across.title),
    make("text", { transform: `translate(10 ${height / 2 - 12}) rotate(-90)`, ...centred }, up.title),
    draw(x, y));
}

const polyline = (selector, points, attributes = {}) =>
  make(selector, { points: points.join(" "), ...attributes });

// The peaks that were measured besides f32's, each with its label.
const narrowPeaks = (ceilings) => [
  [ceilings.matrix_gflops, " on f16 matrices"], [ceilings.bf16_gflops, " on bf16 dots"],
  [ceilings.int16_gops, " on int16 dots"], [ceilings.int8_gops, " on int8 dots"],
].filter(([rate]) => rate > 0);

// The sloping roof of each level of memory, up to where it meets the flat one.
function roofs(ceilings, peak, axes, x, y) {
  const right = x(axes.across.high);
  const flat = (gflops, name) => [
    polyline("polyline.roof", [
      [x(Math.max(gflops / ceilings.levels[0].gb_per_s, axes.across.low)), y(gflops)],
      [right, y(gflops)]]),
    make("text.halo", { x: right - 2, y: y(gflops) - 6, "text-anchor": "end" },
      `${fixed(gflops, 0)} GFLOP/s${name}`),
  ];
  const slopes = ceilings.levels.map((level) => {
    const start = Math.max(axes.across.low, axes.up.low / level.gb_per_s);
    const points = [[x(start), y(start * level.gb_per_s)], [x(peak / level.gb_per_s), y(peak)]];
    return polyline(level.bytes === null ? "polyline.roof" : "polyline.guide", points);
  });
  // The slopes are too close together to carry their own labels.
  const key = ceilings.levels.map((level, i) => make("text.halo", {
    x: right - 6, y: y(axes.up.low) - 8 - 14 * (ceilings.levels.length - 1 - i), "text-anchor": "end",
  }, `${level.bytes === null ? "——" : "- - -"} ${level.name}: ${fixed(level.gb_per_s, 0)} GB/s${
    level.read_gb_per_s < 0.95 * level.gb_per_s ? ` (${fixed(level.read_gb_per_s, 0)} read)` : ""}`));
  return [slopes, key, flat(ceilings.gflops, ""), narrowPeaks(ceilings).map(([rate, name]) => flat(rate, name))];
}

// Rows are placed by the arithmetic that they issue, which is what the roof limits.
function roofline(report, rows) {
  const ceilings = report.ceilings;
  const dots = rows
    .filter((row) => row.issued_flops > 0 && row.bytes > 0 && row.time_ms > 0)
    .sort((a, b) => b.time_ms - a.time_ms)
    .slice(0, MOST_DOTS)
    .map((row) => ({ row, across: row.issued_flops / row.bytes, up: row.issued_flops / row.time_ms / 1e6 }));
  if (ceilings === null) {
    return note("This report has no ceilings.");
  }
  const peak = Math.max(ceilings.gflops, ...narrowPeaks(ceilings).map(([rate]) => rate));
  const ridges = ceilings.levels.map((level) => peak / level.gb_per_s);
  const intensities = [...dots.map((dot) => dot.across), smallest(ridges) / 8, largest(ridges) * 4];
  const speeds = [...dots.map((dot) => dot.up), peak / 50, peak];
  const axes = {
    across: logAxis(smallest(intensities) / 1.5, largest(intensities) * 1.6),
    up: logAxis(Math.max(smallest(speeds) / 1.5, peak / 1e4), largest(speeds) * 2),
  };
  return chart("Roofline",
    { axis: axes.across, title: "FLOP per byte", format: brief },
    { axis: axes.up, title: "GFLOP/s", format: (tick) => (tick < 1e4 ? brief(tick) : `${tick / 1e3}k`) },
    (x, y) => [
      roofs(ceilings, peak, axes, x, y),
      dots.map(({ row, across, up }) => make("circle.dot", {
        cx: x(across), cy: y(Math.max(up, axes.up.low)), fill: row.colour,
        r: Math.min(3 + 18 * Math.sqrt(row.time_ms / dots[0].row.time_ms / Math.max(dots.length, 4)), 9),
        ...row.pointing,
      })),
    ]);
}

// Each series has `samples`, a `colour`, and `marks` of a name and a time. Runs far beyond the bulk
// go in the last bar, so that they do not squeeze the rest.
function histogram(series) {
  const sorted = series.map(({ samples }) => [...samples].sort((a, b) => a - b));
  const at = (samples, fraction) => samples[Math.floor(fraction * (samples.length - 1))];
  const slowest = largest(sorted.map((samples) => at(samples, 1)));
  const low = smallest(sorted.map((samples) => samples[0]));
  const bulk = largest(sorted.map((samples) => at(samples, 0.9)));
  const high = Math.min(slowest, bulk + 1.5 * (bulk - low));
  const count = clamp(Math.round(3 * Math.sqrt(sorted[0].length)), 8, 48);
  const step = Math.max(high - low, 1e-4 * low, 1e-9) / count;
  const bars = sorted.map((samples) => {
    const heights = new Array(count).fill(0);
    samples.forEach((ms) => heights[Math.min(Math.floor((ms - low) / step), count - 1)]++);
    return heights;
  });
  const unit = unitFor(low);
  const tallest = Math.max(largest(bars.flat()) * 1.2, 4);
  const edge = (i) => (i === count && slowest > high ? slowest : low + i * step);
  return chart("Latency distribution",
    {
      axis: linearAxis(low - step, low + (count + 1) * step, 6),
      title: `${unit.name} a run${slowest > high ? `; the last bar goes to ${duration(slowest)}` : ""}`,
      format: (ms) => brief(ms * unit.perMs),
    },
    { axis: linearAxis(0, tallest, 4), title: "samples", format: brief },
    (x, y) => [
      series.map(({ colour }, s) => bars[s].map((height, i) => height > 0 && make("rect", {
        x: x(low + i * step) + 0.5, width: x(low + step) - x(low) - 1, rx: 1.5,
        y: y(height), height: y(0) - y(height), fill: colour, opacity: series.length > 1 ? 0.65 : 0.85,
        tip: () => [counted(height, "sample"), `${duration(edge(i))} to ${duration(edge(i + 1))}`],
      }))),
      series.flatMap(({ marks }) => marks).filter(([, ms]) => ms <= high).map(([name, ms], i) => {
        const before = x(ms) > CHART.width - 120;
        return [
          make("line.guide", { x1: x(ms), x2: x(ms), y1: y(0), y2: CHART.top + 14 * i }),
          make("text.halo", {
            x: x(ms) + (before ? -4 : 4), y: CHART.top + 9 + 14 * i, "text-anchor": before ? "end" : "start",
          }, `${name} ${duration(ms)}`),
        ];
      }),
    ]);
}

// Each series has a `name`, a `colour`, and `points` of a value and a time. An axis that spans more
// than a factor of 30 is logarithmic.
function lineChart(title, series) {
  const axisFor = (numbers) => smallest(numbers) > 0 && largest(numbers) > 30 * smallest(numbers)
    ? logAxis(smallest(numbers) / 1.4, largest(numbers) * 1.4)
    : linearAxis(0, Math.max(largest(numbers), 1e-9) * 1.08);
  const drawn = series.map((line) => ({
    ...line, points: line.points.filter(([, ms]) => ms > 0).sort((a, b) => a[0] - b[0]),
  }));
  const points = drawn.flatMap((line) => line.points);
  return chart(`Time against ${title}`,
    { axis: axisFor(points.map(([value]) => value)), title, format: brief },
    { axis: axisFor(points.map(([, ms]) => ms)), title: "", format: briefDuration },
    (x, y) => drawn.map(({ name, colour, points: own, dashed }) => [
      polyline("polyline", own.map(([value, ms]) => [x(value), y(ms)]),
        { fill: "none", stroke: colour, "stroke-width": dashed ? 1.2 : 2, "stroke-dasharray": dashed ? "4 3" : null }),
      own.map(([value, ms]) => make("circle.dot", {
        cx: x(value), cy: y(ms), r: dashed ? 2.5 : 4, fill: colour,
        tip: () => [name, `${title} = ${value}: ${duration(ms)}`],
      })),
    ]));
}
