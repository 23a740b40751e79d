// The comparison, the charts and the table of a what-if. They are plain elements, so they work without ECharts.

const cell = (tag, text, className = "") => make(tag, { className }, text);

function comparisonView(whatIf) {
  const view = make("div", { className: "comparison" });
  const change = (column, now, pinned) => {
    if (now === pinned || now === null || pinned === null) return "";
    const by = column.share ? 100 * (now - pinned) : 100 * (now / pinned - 1);
    return `${by > 0 ? "+" : ""}${by.toFixed(Math.abs(by) < 10 ? 1 : 0)}${column.share ? " pt" : "%"}`;
  };
  const row = (name, ...texts) => make("tr", {}, cell("th", name), ...texts.map((text) => cell("td", text, "number")));
  whatIf.listeners.push(() => {
    const { point, pinned, controls } = whatIf;
    if (!pinned) return view.replaceChildren();
    const mark = (p) => (p.met ? "✓" : "no");
    const rows = [
      ...whatIf.varied.map((i) => row(controls[i].key, ...[pinned, point].map((p) => controls[i].values[p.at[i]]), "")),
      row("meets SLO", mark(pinned), mark(point), ""),
      ...whatIf.columns.map((column, i) =>
        row(column.name, pinned.texts[i], point.texts[i], change(column, point.values[i], pinned.values[i])),
      ),
    ];
    const head = make("tr", {}, ...["", "pinned", "this", "change"].map((name) => cell("th", name, "number")));
    view.replaceChildren(make("table", {}, make("thead", {}, head), make("tbody", {}, ...rows)));
  });
  return view;
}

// spread picks at most limit of a control's values, evenly, and adds the one that is shown.
function spread(whatIf, control, limit) {
  const count = whatIf.controls[control].values.length;
  const taken = Math.min(count, limit);
  const picked = Array.from({ length: taken }, (_, i) => Math.floor((i * (count - 1)) / (taken - 1)));
  return [...new Set([...picked, whatIf.point.at[control]])].sort((a, b) => a - b);
}

// painter gives blue to a point that meets the SLO, and grey to one that was not judged. Any other has an orange that
// is darker the worse it is.
function painter(whatIf, points) {
  const sign = whatIf.columns[whatIf.column].higher ? -1 : 1;
  const known = points.map((point) => point?.values[whatIf.column] ?? null).filter((value) => value !== null);
  const [best, worst] = [Math.min, Math.max].map((pick) => pick(...known.map((value) => sign * value)));
  const [met, ...oranges] = whatIf.shades;
  return (element, point) => {
    const value = point?.values[whatIf.column] ?? null;
    if (point) {
      element.title = `${whatIf.settings(point).join(", ")}: ${point.texts[whatIf.column]}. ${point.result}`;
      element.onclick = () => whatIf.change({ point });
      element.classList.toggle("shown", point === whatIf.point);
      element.classList.toggle("pinned", point === whatIf.pinned);
    }
    if (value === null) return element;
    const badness = worst > best ? (sign * value - best) / (worst - best) : 0;
    const orange = oranges[Math.min(Math.floor(badness * oranges.length), oranges.length - 1)];
    element.style.background = point.met ? met : point.open ? "#c9ced4" : orange;
    element.classList.add("painted");
    return element;
  };
}

// room says how many labels of about so many pixels fit across a chart.
const room = (pixels) => Math.max(Math.floor((document.getElementById("charts").clientWidth - 30) / pixels) - 1, 2);

function heatMap(whatIf, x, y) {
  const [across, up] = [spread(whatIf, x, room(62)), spread(whatIf, y, 12).reverse()];
  const grid = up.map((row) => across.map((column) => whatIf.beside({ [x]: column, [y]: row })));
  const paint = painter(whatIf, grid.flat());
  const square = (point) => paint(cell("td", point ? (point.met ? "✓ " : "") + point.texts[whatIf.column] : ""), point);
  const label = (control, value) => cell("th", whatIf.controls[control].values[value]);
  const rows = grid.map((points, i) => make("tr", {}, label(y, up[i]), ...points.map(square)));
  const foot = make("tr", {}, cell("th", ""), ...across.map((value) => label(x, value)));
  const title = `${whatIf.columns[whatIf.column].name} by ${whatIf.controls[x].key} (across) and ${whatIf.controls[y].key}`;
  const table = make("table", { className: "heat" }, make("tbody", {}, ...rows, foot));
  return make("figure", { className: "wide" }, make("h3", {}, title), table);
}

function bars(whatIf, control) {
  const column = whatIf.columns[whatIf.column];
  const values = spread(whatIf, control, room(58));
  const points = values.map((value) => whatIf.beside({ [control]: value }));
  const highest = Math.max(...points.map((point) => point?.values[whatIf.column] ?? 0));
  const aimed = column.target !== null && column.target <= 4 * highest;
  const top = Math.max(highest, aimed ? column.target : 0) || 1;
  const paint = painter(whatIf, points);
  const bar = (point) => {
    const element = paint(make("div", {}, make("span", {}, point ? (point.met ? "✓ " : "") + point.texts[whatIf.column] : "")), point);
    element.style.height = `${(100 * (point?.values[whatIf.column] ?? 0)) / top}%`;
    return element;
  };
  const plot = make("div", { className: "bars" }, ...points.map(bar));
  let title = `${column.name} against ${whatIf.controls[control].key}`;
  if (aimed) {
    plot.append(make("hr", { style: `bottom:${(100 * column.target) / top}%` }));
    title += `, with its target of ${column.targetText}`;
  }
  const labels = values.map((value) => cell("span", whatIf.controls[control].values[value]));
  const className = values.length > room(58) / 2 ? "wide" : "";
  return make("figure", { className }, make("h3", {}, title), plot, make("div", { className: "ticks" }, ...labels));
}

function chartsView(whatIf) {
  const chosen = select(whatIf.columns.map((column) => column.name), (column) => whatIf.change({ column }));
  const grid = make("div", { className: "grid" });
  const draw = () => {
    const [x, ...others] = whatIf.longest;
    chosen.selectedIndex = whatIf.column;
    const maps = whatIf.loose ? [] : others.slice(0, 1).map((y) => heatMap(whatIf, x, y));
    grid.replaceChildren(...maps, ...whatIf.varied.map((control) => bars(whatIf, control)));
  };
  whatIf.listeners.push(draw);
  addEventListener("resize", draw);
  const legend =
    "Blue with ✓ meets the SLO, darker orange is worse, and grey was not judged. The point shown has a solid outline, " +
    "and a pinned one a dashed outline. Click a point to show it.";
  const view = make("div", { id: "charts", hidden: whatIf.varied.length === 0 });
  view.append(make("label", { className: "tools" }, "Chart ", chosen), grid, cell("p", legend, "muted"));
  return view;
}

// tableView lists the points, the best first. Its first column shows one.
function tableView(whatIf) {
  const pageRows = 25;
  const columns = [
    { name: "result", text: (point) => point.result || "predicted", order: (point) => point.rank },
    ...whatIf.varied.map((i) => ({
      name: whatIf.controls[i].key, text: (point) => whatIf.controls[i].values[point.at[i]], order: (point) => point.at[i],
    })),
    ...whatIf.columns.map(({ name }, i) => ({ name, text: (point) => point.texts[i], order: (point) => point.values[i] })),
  ];
  let [sorted, direction, shown] = [0, 1, pageRows];
  const filter = make("input", { type: "search", placeholder: "key=value, or words", oninput: () => list(pageRows) });
  const onlyMet = make("input", { type: "checkbox", onchange: () => list(pageRows) });
  const [body, count] = [make("tbody"), make("output")];
  const more = button("Show more", () => list(shown + 4 * pageRows));
  const heads = columns.map((column, i) => {
    const sort = () => {
      [sorted, direction] = [i, i === sorted ? -direction : 1];
      list(pageRows);
    };
    return make("th", { className: i > 0 ? "number" : "" }, button(column.name, sort));
  });

  const matches = (word, point) => {
    const column = columns.find(({ name }) => word.startsWith(name.toLowerCase() + "="));
    return column
      ? column.text(point).toLowerCase() === word.slice(column.name.length + 1)
      : columns.some(({ text }) => text(point).toLowerCase().includes(word));
  };
  const row = (point) => {
    const cells = columns.map((column, i) => {
      const content = i > 0 ? column.text(point) : button(column.text(point), () => whatIf.change({ point }));
      const element = cell("td", content, i > 0 ? "number" : "");
      element.dataset.label = column.name;
      return element;
    });
    return make("tr", { point, ariaCurrent: String(point === whatIf.point) }, ...cells);
  };
  function list(rows) {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const kept = whatIf.points.filter((point) => (point.met || !onlyMet.checked) && words.every((word) => matches(word, point)));
    const { order } = columns[sorted];
    kept.sort((a, b) => (order(a) === null) - (order(b) === null) || direction * (order(a) - order(b)));
    shown = Math.min(rows, kept.length);
    body.replaceChildren(...kept.slice(0, shown).map(row));
    heads.forEach((head, i) => (head.ariaSort = i !== sorted ? null : direction > 0 ? "ascending" : "descending"));
    count.textContent = `${shown} of ${kept.length.toLocaleString("en-US")} points`;
    more.hidden = shown === kept.length;
  }
  list(pageRows);
  whatIf.listeners.push(() => {
    for (const tr of body.children) tr.ariaCurrent = String(tr.point === whatIf.point);
  });

  const table = make("table", { className: "stacks points" }, make("thead", {}, make("tr", {}, ...heads)), body);
  const tools = make("p", { className: "tools" },
    make("label", {}, "Filter ", filter), make("label", {}, onlyMet, " only those that meet the SLO"), count);
  return make("div", { className: "card" }, tools, make("div", { className: "scroll" }, table), more);
}
