// Draws each chart with ECharts in place of its SVG, which stays for print and if anything fails.

const number = (v) => v.toLocaleString("en-US", { maximumSignificantDigits: 4 });
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

// Plot is one chart. Options name their colours as CSS variables, so that they follow the theme.
class Plot {
  constructor(figure, group) {
    Object.assign(this, { figure, group, host: figure.querySelector(".live") });
    this.keys = [...figure.querySelectorAll(".key")].map((entry) => {
      const toggle = () => {
        key.ariaPressed = String(key.ariaPressed === "false");
        this.draw();
      };
      const key = button("", toggle, { className: entry.className, ariaPressed: "true" });
      key.append(...entry.childNodes);
      entry.replaceWith(key);
      return key;
    });
    this.option = this.read();
    this.x = this.option.xAxis[0];
    this.rule = make("div", { className: "rule", hidden: true });
    figure.classList.add("interactive");
    // One that is folded away has no size yet.
    new ResizeObserver(() => this.host.clientWidth && (this.chart ? this.chart.resize() : this.draw())).observe(this.host);
  }

  read() {
    const revive = (key, value) => (/color$/i.test(key) && /^--/.test(value) ? themed(value) : value);
    const o = JSON.parse(this.figure.querySelector("script").textContent, revive);
    const [x, y] = [o.xAxis[0], o.yAxis[0]];
    o.textStyle = { fontFamily: getComputedStyle(this.figure).fontFamily };
    o.grid[0].outerBoundsMode = "none";
    x.nameTextStyle = { color: themed("--muted") };
    y.nameTextStyle = { color: themed("--muted"), align: "left", padding: [0, 0, 0, -o.grid[0].left] };
    y.axisTick = { show: false };
    for (const axis of [x, y]) {
      axis.nameMoveOverlap = axis.containShape = false;
      if (axis.data) continue;
      axis.axisLabel.formatter = (v) =>
        v >= 1e6 ? number(v / 1e6) + "M" : v >= 1e3 && axis.max >= 1e4 ? number(v / 1e3) + "K" : number(v);
    }
    for (const series of o.series) {
      series.silent = true;
      if (series.markLine) series.markLine.precision = 10;
      if (series.type === "line") series.z = series.areaStyle ? 1 : 3; // dots lie between, at 2
    }
    return o;
  }

  isShown(i) {
    return this.keys[i]?.ariaPressed !== "false";
  }

  draw() {
    if (!this.host.clientWidth) return;
    if (!this.chart) {
      this.chart = echarts.init(this.host, null, { renderer: "svg" });
      this.host.append(this.rule);
    }
    const o = this.read();
    o.series = o.series.filter((_, i) => this.isShown(i));
    if (this.group.zoom) this.narrow(o);
    this.chart.setOption(o, true);
  }

  // ECharts lets a bar reach past the ends of a zoomed axis, so the margins are painted over, under their labels.
  narrow(o) {
    const [x, y, { left, right }] = [o.xAxis[0], o.yAxis[0], o.grid[0]];
    const margin = (side, width) => ({
      type: "rect", [side]: 0, z: 4, silent: true,
      shape: { width: Number(width), height: this.host.clientHeight }, style: { fill: themed("--card") },
    });
    o.graphic = [margin("left", left), margin("right", right)];
    Object.assign(x, this.group.zoom);
    x.z = y.z = 5;
    x.axisLabel.showMinLabel = x.axisLabel.showMaxLabel = false;
    y.splitLine.lineStyle.opacity = 0.5; // they now lie over the data
  }

  pixelOf(x) {
    return this.chart.convertToPixel({ xAxisIndex: 0 }, x);
  }

  // lines say what each series that is shown has at x. Of a cloud, that is the highest dot nearby.
  lines(x) {
    const near = Math.abs(this.chart.convertFromPixel({ xAxisIndex: 0 }, this.pixelOf(x) + 8) - x);
    const lines = [];
    this.keys.forEach((key, i) => {
      const series = this.option.series[i];
      if (!this.isShown(i)) return;
      const points = series.data.map(([a, b]) => (series.encode ? [b, a] : [a, b]));
      const within = (reach) => points.filter((p) => p[1] !== null && Math.abs(p[0] - x) <= reach).map((p) => p[1]);
      let values;
      if (this.x.data) values = within(0);
      else if (series.type === "bar") values = within(((points[1]?.[0] ?? Infinity) - points[0][0]) / 2).slice(0, 1);
      else if (series.type === "scatter") values = within(near).sort((a, b) => b - a).slice(0, 1);
      else values = onLine(points, x, 5 * near);
      lines.push(`${series.name}: ${values.map(number).join(" to ") || "none"}`);
    });
    return lines;
  }
}

// onLine is the height of a line at x, in a list that is empty if it has a gap there. Between two points that are
// close, it is that of the nearer, which was really seen.
function onLine(points, x, close) {
  const next = points.findIndex((p) => p[0] >= x);
  const [a, b] = next < 0 ? [points.at(-1), points.at(-1)] : [points[Math.max(next - 1, 0)], points[next]];
  if (a[1] === null || b[1] === null) return [];
  if (b[0] - a[0] <= close) return [x - a[0] < b[0] - x ? a[1] : b[1]];
  return [a[1] + ((b[1] - a[1]) * (x - a[0])) / (b[0] - a[0])];
}

// Group is the plots along one axis: a timeline's lanes, or one chart. They share a zoom and a tooltip.
class Group {
  constructor(figures) {
    this.plots = figures.map((figure) => new Plot(figure, this));
    this.x = this.plots[0].x;
    this.tip = make("div", { className: "tip", role: "status", hidden: true });
    document.body.append(this.tip);
    for (const plot of this.plots) this.listen(plot);
    this.draw();
  }

  get range() {
    const { min, max } = this.zoom ?? this.x;
    return this.x.data ? [0, this.x.data.length - 1] : [min, max];
  }

  clamp(x) {
    return Math.min(Math.max(x, this.range[0]), this.range[1]);
  }

  zoomTo(from, to) {
    const [min, max] = [Math.max(from, this.x.min), Math.min(to, this.x.max)];
    this.zoom = min < max && !this.x.data ? { min, max } : undefined;
    this.draw();
  }

  draw() {
    for (const plot of this.plots) plot.draw();
  }

  // mark shades from one x to another in every plot, or with one x draws a rule there.
  mark(from, to = from) {
    for (const plot of this.plots.filter((p) => p.chart)) {
      const [left, right] = [plot.pixelOf(from), plot.pixelOf(to)].sort((a, b) => a - b);
      Object.assign(plot.rule.style, { left: left + "px", width: Math.max(right - left, 1) + "px" });
      plot.rule.hidden = false;
    }
  }

  point(at, x) {
    this.cursor = x = this.clamp(x);
    this.mark(x);
    const parts = this.plots.filter((plot) => plot.chart).flatMap((plot) => {
      const { y } = plot.host.dataset;
      const title = this.plots.length > 1 ? `${plot.host.ariaLabel} (${y})` : y;
      return [make("b", {}, title), ...plot.lines(x).map((line) => make("div", {}, line))];
    });
    this.tip.replaceChildren(make("div", {}, `${at.host.dataset.x}: ${this.x.data?.[x] ?? number(x)}`), ...parts);
    this.tip.hidden = false;
    const [box, { offsetWidth: width, offsetHeight: height }] = [at.host.getBoundingClientRect(), this.tip];
    const pixel = box.left + at.pixelOf(x);
    const left = pixel + 16 + width < document.documentElement.clientWidth ? pixel + 16 : pixel - 16 - width;
    const top = Math.min(box.top, innerHeight - height - 4);
    Object.assign(this.tip.style, { left: Math.max(left, 4) + "px", top: Math.max(top, 4) + "px" });
  }

  leave() {
    this.tip.hidden = true;
    for (const plot of this.plots) plot.rule.hidden = true;
  }

  listen(plot) {
    const { host } = plot;
    const xOf = (event) =>
      this.clamp(plot.chart.convertFromPixel({ xAxisIndex: 0 }, event.clientX - host.getBoundingClientRect().left));
    let press;
    const dragged = (event) => press && !this.x.data && Math.abs(event.clientX - press.clientX) > 6;
    host.onpointerdown = (event) => {
      host.setPointerCapture(event.pointerId);
      press = { clientX: event.clientX, x: xOf(event) };
      this.point(plot, press.x);
    };
    host.onpointermove = (event) => {
      this.point(plot, xOf(event));
      if (dragged(event)) this.mark(press.x, xOf(event));
    };
    host.onpointerup = (event) => {
      if (dragged(event)) {
        this.zoomTo(...[press.x, xOf(event)].sort((a, b) => a - b));
        this.leave();
      }
      press = undefined;
    };
    host.onpointercancel = host.onblur = () => {
      press = undefined;
      this.leave();
    };
    host.onpointerleave = (event) => event.pointerType === "touch" || this.leave();
    host.ondblclick = () => this.zoomTo(0, 0);
    host.onkeydown = (event) => this.press(plot, event);
  }

  press(plot, event) {
    const [from, to] = this.range;
    const step = this.x.data ? 1 : (to - from) / 50;
    const x = this.cursor ?? (this.x.data ? 0 : (from + to) / 2);
    const zoomBy = (factor) => this.zoomTo(x - factor * (x - from), x + factor * (to - x));
    const act = {
      ArrowLeft: () => x - step,
      ArrowRight: () => x + step,
      "+": () => zoomBy(0.5),
      "=": () => zoomBy(0.5),
      "-": () => zoomBy(2),
      Escape: () => this.zoomTo(0, 0),
    }[event.key];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    this.point(plot, act() ?? x);
  }
}

addEventListener("load", () => {
  if (!window.echarts) return;
  const stacks = Map.groupBy(document.querySelectorAll("figure:has(.live)"), (f) => f.closest(".timeline") ?? f);
  const groups = [...stacks.values()].map((figures) => new Group(figures));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => groups.forEach((group) => group.draw()));
  document.documentElement.classList.add("scripted");
});
