// The controls of a sweep or a sizing: which point is shown and which is pinned, and the URL's fragment that holds both.
// whatif-views.js draws them. The data is page.whatIf of the Go package.

class WhatIf {
  constructor(data) {
    Object.assign(this, data);
    this.points.forEach((point, rank) => (point.rank = rank));
    this.byPosition = new Map(this.points.map((point) => [point.at.join(), point]));
    this.varied = [...this.controls.keys()].filter((i) => this.controls[i].values.length > 1);
    this.longest = [...this.varied].sort((a, b) => this.controls[b].values.length - this.controls[a].values.length);
    const differs = (i) => this.points.some((point) => point.values[i] !== this.points[0].values[i]);
    const usual = this.columns.findIndex((column, i) => (this.loose || column.name === "TTFT p99") && differs(i));
    this.usualColumn = Math.max(usual, 0);
    this.listeners = [];
  }

  // nearest is the best point that has the fixed values, and as many of those in at as any.
  nearest(at, fixed) {
    let found = this.byPosition.get(at.join());
    if (found) return found;
    let most = -1;
    for (const point of this.points) {
      if (fixed.some((i) => point.at[i] !== at[i])) continue;
      const alike = point.at.filter((value, i) => value === at[i]).length;
      if (alike > most) [found, most] = [point, alike];
    }
    return found;
  }

  // beside is the point that a chart shows for other values of some controls, if there is one.
  beside(values) {
    const at = Object.assign([...this.point.at], values);
    return this.loose ? this.nearest(at, Object.keys(values)) : this.byPosition.get(at.join());
  }

  settings(point) {
    return point.at.map((value, i) => `${this.controls[i].key}=${this.controls[i].values[value]}`);
  }

  move(control, value) {
    const at = Object.assign([...this.point.at], { [control]: value });
    const point = this.nearest(at, [control]);
    if (!point) return this.change({ notice: "This page has no point with that value." });
    const exact = point.at.join() === at.join();
    this.change({ point, notice: exact ? "" : "That combination was not simulated, so other controls moved too." });
  }

  change(state) {
    Object.assign(this, { notice: "" }, state);
    history.replaceState(null, "", "#" + this.fragment());
    this.render();
  }

  render() {
    for (const listener of this.listeners) listener();
  }

  fragment() {
    const fragment = new URLSearchParams();
    const add = (prefix, point) =>
      this.varied.forEach((i) => fragment.set(prefix + this.controls[i].key, this.controls[i].values[point.at[i]]));
    add("", this.point);
    if (this.pinned) add("~pin.", this.pinned);
    if (this.column !== this.usualColumn) fragment.set("~chart", this.columns[this.column].name);
    return fragment.toString();
  }

  // follow shows the view in the URL. Nothing in it is ever written to the page: it only picks among what is there.
  follow() {
    const fragment = new URLSearchParams(location.hash.slice(1));
    this.notice = "";
    const read = (prefix) => {
      const given = this.varied.filter((i) => fragment.has(prefix + this.controls[i].key));
      const at = [...this.points[0].at];
      for (const i of given) at[i] = this.controls[i].values.indexOf(fragment.get(prefix + this.controls[i].key));
      const point = this.nearest(at, given);
      if (!point) this.notice = "The link names a point that this page does not have.";
      return given.length > 0 ? point : undefined;
    };
    this.point = read("") ?? this.points[0];
    this.pinned = read("~pin.");
    const column = this.columns.findIndex((c) => c.name === fragment.get("~chart"));
    this.column = column < 0 ? this.usualColumn : column;
    this.render();
  }
}

function select(values, onchange) {
  const options = values.map((value) => make("option", {}, value));
  return make("select", { onchange: (event) => onchange(event.target.selectedIndex) }, ...options);
}

// controlFor is a slider for a run of numbers, and else a list.
function controlFor(whatIf, i) {
  const { key, values } = whatIf.controls[i];
  const slides = values.length > 2 && values.every((value) => /^[\d.]/.test(value));
  const input = slides
    ? make("input", { type: "range", max: values.length - 1, oninput: () => whatIf.move(i, input.valueAsNumber) })
    : select(values, (value) => whatIf.move(i, value));
  const shown = make("b");
  input.ariaLabel = key;
  whatIf.listeners.push(() => {
    const at = whatIf.point.at[i];
    if (slides) input.ariaValueText = shown.textContent = values[at];
    input[slides ? "value" : "selectedIndex"] = at;
  });
  return make("label", {}, make("span", {}, key, " ", shown), input);
}

function addControls(whatIf, form) {
  const result = make("output");
  const pin = button("Pin to compare", () => whatIf.change({ pinned: whatIf.pinned ? undefined : whatIf.point }));
  form.append(
    make("h2", {}, "What if"),
    ...whatIf.varied.map((i) => controlFor(whatIf, i)),
    result,
    make(
      "p",
      { className: "actions" },
      button("Best", () => whatIf.change({ point: whatIf.points[0] })),
      pin,
      button("Copy link", (event) => copy(location.href, event.target)),
    ),
    comparisonView(whatIf),
  );
  form.onsubmit = (event) => event.preventDefault();
  form.hidden = whatIf.varied.length === 0;

  const verdict = document.getElementById("verdict");
  whatIf.listeners.push(() => {
    verdict.innerHTML = whatIf.point.card; // escaped by the template that wrote this page
    addCopyButtons(verdict);
    result.textContent = [whatIf.point.result, whatIf.notice].filter(Boolean).join(". ");
    pin.textContent = whatIf.pinned ? "Unpin" : "Pin to compare";
  });
}

async function startWhatIf(packed) {
  const bytes = Uint8Array.from(atob(packed.textContent), (c) => c.charCodeAt(0));
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const whatIf = new WhatIf(await new Response(json).json());
  addControls(whatIf, document.getElementById("controls"));
  document.querySelector(".opening").append(chartsView(whatIf)); // beside the controls
  document.getElementById("views").replaceChildren(tableView(whatIf));
  addEventListener("hashchange", () => whatIf.follow());
  whatIf.follow();
  document.documentElement.classList.add("steered");
}

if (document.getElementById("points")) startWhatIf(document.getElementById("points"));
