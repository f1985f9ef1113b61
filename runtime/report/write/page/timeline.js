// The typical timed run, with a lane for each thread or queue. Dragging across it zooms in.

const TIMELINE = { width: 1220, left: 62, right: 8, axis: 20 };

function timelineSlices(rows, lane, x, top, height) {
  const { width, left, right } = TIMELINE;
  const slices = [];
  let covered = 0;
  for (const row of rows) {
    const ms = row.busy_ms.length ? row.busy_ms[lane] : lane === 0 ? row.time_ms : 0;
    const from = Math.max(x(row.start_ms), left);
    const to = Math.min(x(row.start_ms + Math.min(ms, row.raw_ms)), width - right);
    // Of the slices that share a pixel, only the first is drawn.
    if (to <= from || to < covered) {
      continue;
    }
    const drawn = Math.max(to - from - 0.7, 0.7);
    covered = from + drawn;
    slices.push(make("rect", { x: from, y: top, width: drawn, height, fill: row.colour, ...row.pointing }));
    if (height >= 16 && drawn > 6.4 * row.name.length + 8) {
      slices.push(make("text.label", { x: from + 5, y: top + height / 2 + 4 }, row.name));
    }
  }
  return slices;
}

function timeline(report, rows) {
  const { width, left, right, axis: axisHeight } = TIMELINE;
  const lanes = Math.max(report.thread_times.length, 1);
  const laneHeight = clamp(240 / lanes, 12, 30);
  const bottom = lanes * laneHeight;
  const whole = [0, Math.max(sum(rows, (row) => Math.max(row.raw_ms, 0)), 1e-9)];
  const svg = make("svg", { viewBox: `0 0 ${width} ${bottom + axisHeight}`, role: "img", "aria-label": "Timeline" });
  const selection = make("rect", { y: 0, height: bottom, fill: "var(--ink)", opacity: 0.2, "pointer-events": "none" });
  const reset = make("button.button.more", { click: () => draw(whole) }, "Show the whole run");
  let shown = whole;
  let dragStart = null;

  function draw(range) {
    shown = range;
    reset.hidden = range === whole;
    const axis = linearAxis(...range, 10);
    const x = (ms) => left + axis(ms) * (width - left - right);
    const laneName = report.target === "vulkan" ? "queue" : "thread";
    fill(svg, [
      Array.from({ length: lanes }, (_, lane) => [
        make("text", { x: 0, y: (lane + 0.5) * laneHeight + 3 }, `${laneName} ${lane}`),
        make("rect", { x: left, y: lane * laneHeight, width: width - left - right, height: laneHeight - 3, fill: "var(--track)" }),
        timelineSlices(rows, lane, x, lane * laneHeight, laneHeight - 3),
      ]),
      axis.ticks.map((ms) => [
        make("line.roof", { x1: x(ms), x2: x(ms), y1: bottom - 2, y2: bottom + 2 }),
        make("text", { x: x(ms), y: bottom + 15, "text-anchor": axis(ms) > 0.98 ? "end" : "middle" }, briefDuration(ms)),
      ]),
    ]);
  }

  function position(event) {
    const box = svg.getBoundingClientRect();
    return clamp((event.clientX - box.left) * width / box.width, left, width - right);
  }

  const dragged = (event) => [dragStart, position(event)].sort((a, b) => a - b);
  const isDrag = (event) => dragStart !== null && Math.abs(position(event) - dragStart) > 4;
  const timeAt = (x) => shown[0] + (shown[1] - shown[0]) * (x - left) / (width - left - right);

  function endDrag(event) {
    if (isDrag(event) && shown[1] - shown[0] > 1e-6) {
      draw(dragged(event).map(timeAt));
    }
    dragStart = null;
    selection.remove();
  }

  svg.addEventListener("pointerdown", (event) => { dragStart = position(event); });
  svg.addEventListener("pointermove", (event) => {
    if (isDrag(event)) {
      const [from, to] = dragged(event);
      selection.setAttribute("x", from);
      selection.setAttribute("width", to - from);
      svg.append(selection);
    }
  });
  svg.addEventListener("pointerup", endDrag);
  svg.addEventListener("pointerleave", endDrag);
  draw(whole);
  return [svg, reset];
}
