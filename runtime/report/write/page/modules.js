// Time by module: an icicle chart, in which each module lies under the one that holds it.

const ICICLE = { width: 1200, level: 25, letter: 6.4, narrowest: 1 };

const foldedPath = (path) => path.replace(/(?<=^|\/)\d+(?=\/|$)/g, "*");
const isWithin = (path, outer) => outer === "" || path === outer || path.startsWith(`${outer}/`);

// The modules as nested nodes. One that holds nothing but another is joined with that one.
function moduleTree(modules, sizeOf) {
  const root = { path: "", name: "all", children: [] };
  const nodes = new Map([["", root]]);
  for (const module of modules) {
    const cut = module.path.lastIndexOf("/");
    const node = { ...module, name: module.path.slice(cut + 1), size: Math.max(sizeOf(module), 0), children: [] };
    (nodes.get(module.path.slice(0, Math.max(cut, 0))) ?? root).children.push(node);
    nodes.set(module.path, node);
  }
  const joined = (node) => {
    const [only] = node.children;
    return node.children.length === 1 && only.size === node.size && node !== root
      ? joined({ ...only, name: `${node.name}/${only.name}` })
      : { ...node, children: node.children.map(joined) };
  };
  return joined(root);
}

function clipped(text, letters) {
  return text.length <= letters ? text : letters < 4 ? "" : `…${text.slice(1 - letters)}`;
}

// A click zooms in on a module, or out again from the top one, and hands its path to `choose`.
function icicle(report, rows, choose) {
  const root = moduleTree(report.modules, (module) => module.time_ms);
  root.size = sum(rows, (row) => Math.max(row.time_ms, 0));
  const heaviestFirst = [...rows].sort((a, b) => b.time_ms - a.time_ms).map((row) => [foldedPath(row.module), row.colour]);
  const colourOf = (node) => (node === root ? "var(--soft)" : heaviestFirst.find(([path]) => isWithin(path, node.path))?.[1]);
  const holder = make("div");

  function box(node, trail, left, width, depth) {
    const share = percent(100 * node.size / root.size);
    const name = node.count > 1 && node.name.includes("*") ? `${node.name} ×${node.count}` : node.name.replace(/\/\*$/, "");
    const letters = Math.floor((width - 10) / ICICLE.letter);
    return [
      make("rect.module", {
        x: left, y: depth * ICICLE.level, width: Math.max(width - 1, 0.5), height: ICICLE.level - 1, rx: 3,
        fill: colourOf(node) ?? "var(--rest)", opacity: node.children.length > 0 ? 0.78 : 1,
        click: () => zoom(depth === 0 && trail.length > 1 ? trail.slice(0, -1) : trail),
        tip: () => [node.path || "all launches", `${duration(node.size)}, ${share}`,
          node.count > 1 && `${node.count} of them, at ${duration(node.size / node.count)}`,
          node.ceiling_percent && `${ceilingPercent(node.ceiling_percent)} of its ceiling`],
      }),
      make("text.label", { x: left + 5, y: depth * ICICLE.level + 16 },
        name.length + share.length < letters ? `${name} ${share}` : clipped(name, letters)),
    ];
  }

  function draw(trail) {
    const marks = [];
    let levels = 0;
    (function place(own, left, width, depth) {
      const node = own.at(-1);
      levels = Math.max(levels, depth + 1);
      marks.push(box(node, own, left, width, depth));
      const whole = Math.max(node.size, sum(node.children, (child) => child.size));
      for (const child of node.children) {
        const part = width * child.size / whole;
        if (part >= ICICLE.narrowest) {
          place([...own, child], left, part, depth + 1);
        }
        left += part || 0;
      }
    })(trail, 0, ICICLE.width, 0);
    fill(holder, make("svg", { viewBox: `0 0 ${ICICLE.width} ${levels * ICICLE.level}`, role: "img", "aria-label": "Modules" }, marks));
  }

  function zoom(trail) {
    draw(trail);
    choose(trail.at(-1).path);
  }

  draw([root]);
  return holder;
}

// The modules in order, each with its depth, down to a hundredth of the largest.
function moduleLines(modules, sizeOf) {
  const root = moduleTree(modules, sizeOf);
  const least = largest(root.children.map((child) => child.size)) / 100;
  const lines = (node, depth) => node.children.filter((child) => child.size >= least)
    .flatMap((child) => [{ ...child, depth }, ...lines(child, depth + 1)]);
  return lines(root, 0);
}

// The same launch in each of a model's layers, as one row.
function foldedRows(rows) {
  const groups = new Map();
  for (const row of rows) {
    const key = [foldedPath(row.module), row.op, row.shapes].join("\n");
    (groups.get(key) ?? groups.set(key, []).get(key)).push(row);
  }
  return [...groups.values()].map((group) => {
    if (group.length === 1) {
      return group[0];
    }
    const total = (key) => sum(group, (row) => row[key] ?? 0);
    const ms = total("time_ms");
    const ceiling = sum(group, (row) => (row.ceiling_percent ?? 0) * row.time_ms) / ms;
    return {
      ...group[0], module: foldedPath(group[0].module), count: total("count"), time_ms: ms,
      wait_ms: total("wait_ms"), isolated_ms: total("isolated_ms"), estimated: group.some((row) => row.estimated),
      gflops: total("flops") / ms / 1e6, gb_per_s: total("bytes") / ms / 1e6, ceiling_percent: ceiling > 0 ? ceiling : null,
    };
  });
}
