// The page of an exploration: each variant's speed against its error.

const errorText = (error) => (error === null ? "unbounded" : error === 0 ? "0" : error.toExponential(1));

// Exact variants lie at the left edge, which a logarithmic axis could not otherwise show.
function speedAgainstError(exploration, colourOf) {
  const variants = exploration.variants.filter((variant) => variant.error !== null);
  const errors = [...variants.map((variant) => variant.error), exploration.max_error].filter((error) => error > 0);
  const low = Math.min(smallest(errors), 0.1) / 20;
  const across = logAxis(low, Math.max(largest(errors), low * 20) * 8);
  const up = linearAxis(0, largest(variants.map((variant) => variant.speed)) * 1.15);
  return chart("Speed against error",
    { axis: across, title: "relative error; exact ones are at the left", format: (tick) => tick.toExponential(0) },
    { axis: up, title: "times the first's speed", format: brief },
    (x, y) => {
      const limit = x(Math.max(exploration.max_error, low));
      return [
        make("line.guide", { x1: limit, x2: limit, y1: CHART.top, y2: y(0) }),
        make("text.halo", { x: limit - 4, y: y(0) - 6, "text-anchor": "end" }, "--max-error"),
        variants.map((variant) => {
          const [left, top] = [x(Math.max(variant.error, low * 1.5)), y(variant.speed)];
          return [
            make("circle.dot", {
              cx: left, cy: top, r: variant.options === exploration.best ? 7 : 5, fill: colourOf(variant),
              tip: () => [variant.options, `${duration(variant.total_ms)}, error ${errorText(variant.error)}`],
            }),
            make("text.halo", { x: left + 9, y: top + 4 }, variant.options.replace(/--(target|precision) /g, "")),
          ];
        }),
      ];
    });
}

function explorationPage(exploration) {
  const best = exploration.variants.find((variant) => variant.options === exploration.best);
  const fastest = largest(exploration.variants.map((variant) => variant.speed));
  const isWithinLimit = (variant) => variant.error !== null && variant.error <= exploration.max_error;
  const colourOf = (variant) => (variant === best ? "var(--good)" : isWithinLimit(variant) ? colourAt(0) : "var(--rest)");
  const madeUp = exploration.inputs.some((input) => input.origin.startsWith("seed "));
  return [
    heading(`${exploration.model}, explored`, [...new Set(exploration.variants.map((variant) => variant.device))].join(" · ")),
    make("div.grid", {},
      make("section.figures", {},
        figure(`Best within an error of ${brief(exploration.max_error)}`, best.options, duration(best.total_ms)),
        figure("Speed", `${fixed(best.speed, 2)}×`, `of ${exploration.variants[0].options}`, best.speed > 1 ? "faster" : ""),
        figure("Error", errorText(best.error), madeUp ? "on made-up inputs" : "relative, in the 2-norm"),
        figure("Weights", byteSize(best.weights_bytes), `from ${byteSize(exploration.variants[0].weights_bytes)}`)),
      card(6, "Speed against error", "", speedAgainstError(exploration, colourOf)),
      card(6, "Variants", "each measured in alternation with the first", table([
        { title: "Options", show: (variant) => make("code", {}, variant.options) },
        numberColumn("Time", (variant) => variant.total_ms, (ms) => duration(ms)),
        numberColumn("Speed", (variant) => variant.speed, (speed, variant) => [fixed(speed, 2), meter(speed / fastest, colourOf(variant))]),
        numberColumn("Weights", (variant) => variant.weights_bytes, byteSize),
        numberColumn("Error", (variant) => variant.error, errorText),
      ], exploration.variants))),
  ];
}
