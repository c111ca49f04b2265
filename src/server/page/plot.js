// A line plot of the last minute.

const PLOT_SECONDS = 60;
const TIME_TICKS = [[60, "60 s ago", "start"], [30, "30 s ago", "middle"], [0, "now", "end"]];
const MARGIN = { left: 34, right: 2, top: 9, bottom: 20 };

/** The least of 1, 2, 3, 4, 5, 10, 20 and so on that is at least `value`. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * [1, 2, 3, 4, 5, 10].find((digit) => digit * power >= value);
}

const formatTick = (value) => value.toLocaleString("en", { notation: "compact" });
const label = (words, x, y, anchor) => svg("text", { x, y, "text-anchor": anchor }, words);

class Plot {
  /** The axis starts at `floor`, and has two steps of at least `leastStep`. */
  constructor(title, unit, series, { floor = 0, leastStep = 1 } = {}) {
    Object.assign(this, { floor, leastStep });
    this.points = []; // each has a time, and a value or null for each series
    this.latest = series.map(() => html("b", {}, "–"));
    this.canvas = svg("svg", { role: "img", "aria-label": `The last minute, in ${unit}` });
    this.note = html("p", { class: "note hint", hidden: "" });

    const keys = series.map((name, index) =>
      html("span", { class: `series-${index}` }, `${name} `, this.latest[index]));
    const caption = [html("b", {}, title), html("span", { class: "hint" }, unit)];
    this.node = html("figure", { "aria-label": title },
                     html("figcaption", { class: "row" }, ...caption),
                     html("p", { class: "legend" }, ...keys), this.canvas, this.note);
    new ResizeObserver(() => this.draw()).observe(this.node);
  }

  /** A value that is not a number, such as 0 / 0, leaves a gap. */
  add(time, ...given) {
    const values = this.latest.map((_, i) => (Number.isFinite(given[i]) ? given[i] : null));
    this.points = this.points.filter((point) => point.time >= time - PLOT_SECONDS);
    this.points.push({ time, values });
    for (const [index, value] of values.entries()) {
      setText(this.latest[index], value === null ? "–" : formatNumber(value));
    }
    this.draw();
  }

  /** A text that is not empty stands in for the plot. */
  setNote(text) {
    say(this.note, text);
  }

  draw() {
    const { width, height } = this.canvas.getBoundingClientRect();
    if (width === 0) {
      return;
    }
    const highest = Math.max(this.floor, ...this.points.flatMap((point) => point.values));
    const step = Math.max(this.leastStep, roundUp((highest - this.floor) / 2));

    const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
    const x = (age) => right - (age / PLOT_SECONDS) * (right - MARGIN.left);
    const y = (value) => bottom - ((value - this.floor) / (2 * step)) * (bottom - MARGIN.top);

    const levels = [0, 1, 2].map((steps) => this.floor + steps * step);
    this.canvas.replaceChildren(
      ...levels.flatMap((level) => [
        svg("path", { class: "grid", d: `M${MARGIN.left},${y(level)}H${right}` }),
        label(formatTick(level), MARGIN.left - 7, y(level) + 4, "end"),
      ]),
      ...TIME_TICKS.map(([age, words, anchor]) => label(words, x(age), height - 5, anchor)),
      ...this.latest.flatMap((_, series) => this.shapesOf(series, x, y)),
    );
  }

  shapesOf(series, x, y) {
    return this.stretchesOf(series).flatMap((stretch) => {
      const corners = stretch.map(({ age, value }) => `${x(age)},${y(value)}`);
      const line = `M${corners[0]}L${corners.join(" ")}`; // so a lone point is a dot
      const area = `${line}V${y(this.floor)}H${x(stretch[0].age)}Z`;
      return [
        svg("path", { class: `area series-${series}`, d: area }),
        svg("path", { class: `line series-${series}`, d: line }),
      ];
    });
  }

  /** The runs of points between the gaps. */
  stretchesOf(series) {
    const stretches = [[]];
    for (const { time, values } of this.points) {
      if (values[series] === null) {
        stretches.push([]);
      } else {
        stretches.at(-1).push({ age: this.points.at(-1).time - time, value: values[series] });
      }
    }
    return stretches.filter((stretch) => stretch.length > 0);
  }
}
