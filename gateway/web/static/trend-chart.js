// Draws a trend: for each tag the mean of each step, in a band from its lowest to its highest value.

import { axis, css, line, Plot } from "./charts.js";
import { h, patch } from "./dom.js";
import { exact, inUnit, unitText } from "./format.js";
import { offsetAt, plantClock } from "./trend-data.js";
import uPlot from "./uplot.js";

// Without a least range, a steady value's noise would fill the plot.
const LEAST_RANGE = { mass_flow: (value) => Math.abs(value) * 0.02 || 1, pressure: () => 0.2 };
const SHADES = { uncertain: "Uncertain", not_recorded: "Not recorded", bad: "Bad" };
const MARK_HEIGHT = 5;

export class TrendChart {
  element = document.createElement("figure");
  strips = [];

  // `go(from, to)` is called when the user asks for another time.
  constructor(go) {
    this.go = go;
    this.element.className = "trend";
  }

  show(trend, window) {
    if (trend === this.trend && String(window) === String(this.window)) return;
    const sameTags = String(trend.fields) === String(this.trend?.fields);
    Object.assign(this, { trend, window });
    if (!sameTags) {
      this.close();
      this.element.replaceChildren();
      this.legend = this.element.appendChild(document.createElement("figcaption"));
      this.strips = trend.fields.map((key, place) => this.strip(key, place === trend.fields.length - 1));
    }
    const middles = trend.time.map((start) => Math.min(start + trend.step / 2, Math.max(trend.now, start)));
    for (const strip of this.strips) {
      strip.plot.setData([middles, ...["_highest", "_lowest", ""].map((part) => trend[strip.key + part])]);
      this.describe(strip);
    }
  }

  strip(key, isLast) {
    const range = (_, low, high) => {
      if (low == null) return [0, 1];
      const margin = Math.max((high - low) * 0.1, ((LEAST_RANGE[key]?.(high) ?? 1) - (high - low)) / 2);
      return [low - margin, high + margin];
    };
    const ticks = (plot, all) => (plot.data[3]?.some((value) => value != null) ? all : []);
    const edge = line({ stroke: css("--edge"), width: 1 });
    // A step between two gaps has no line.
    const lonely = (plot) => plot.data[3].flatMap((value, n, all) => (value != null && (all[n - 1] ?? all[n + 1]) == null ? n : []));
    const points = { show: true, size: 4, fill: css("--ink"), filter: lonely };
    const strip = new Plot(this.element, (key === "mass_flow" ? 150 : 84) + (isLast ? 24 : 0), {
      tzDate: (time) => uPlot.tzDate(new Date((time + offsetAt(this.trend, time)) * 1000), "Etc/UTC"),
      scales: { x: { range: () => this.window }, y: { range } },
      axes: [
        axis({ values: isLast ? (...given) => this.times(...given) : () => [], size: isLast ? 28 : 4, space: 72 }),
        axis({ size: 68, space: 17, filter: ticks }),
      ],
      series: [{}, edge, edge, line({ points })],
      bands: [{ series: [1, 2], fill: css("--edge") }],
      cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: 6 }, sync: { key: "trend" }, bind: { dblclick: () => null } },
      hooks: {
        drawClear: [(plot) => this.shade(plot, key)],
        setCursor: [() => this.describe(strip)],
        setSelect: [(plot) => this.zoomToSelection(plot)],
      },
    });
    strip.plot.over.addEventListener("wheel", (event) => this.wheel(strip.plot, event), { passive: false });
    return Object.assign(strip, { key });
  }

  times(_, splits, __, ___, step) {
    const part = step >= 28 * 86400 ? [0, 7] : step >= 86400 ? [5, 10] : step >= 60 ? [11, 16] : [11, 19];
    return splits.map((time) => {
      const text = plantClock(this.trend, time);
      return step < 86400 && text.endsWith("00:00:00.0") ? text.slice(5, 10) : text.slice(...part);
    });
  }

  zoomToSelection(plot) {
    const { left, width } = plot.select;
    if (!width) return;
    plot.setSelect({ width: 0, height: 0 }, false);
    // The strips share a selection, and the one under the pointer speaks for all.
    if (plot.cursor.event) this.go(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
  }

  // The plain wheel is left to the page.
  wheel(plot, event) {
    const [from, to] = this.window;
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
    if (event.ctrlKey) {
      const [at, factor] = [plot.posToVal(event.offsetX, "x"), 1.003 ** event.deltaY];
      this.go(at - (at - from) * factor, at + (to - at) * factor);
    } else if (sideways) {
      const shift = ((to - from) * sideways) / plot.over.clientWidth;
      this.go(from + shift, to + shift);
    } else return;
    event.preventDefault();
  }

  describe({ plot, key, caption }) {
    const { trend } = this;
    const unit = trend[`${key}_unit`];
    const pointedAt = plot.cursor.left >= 0 ? plot.posToVal(plot.cursor.left, "x") : NaN;
    const index = trend.time.findLastIndex((start) => start <= pointedAt && pointedAt < start + trend.step);
    const [mean, low, high] = ["", "_lowest", "_highest"].map((part) => inUnit(trend[key + part][index], unit));
    const label = key[0].toUpperCase() + key.slice(1).replaceAll("_", " ");
    const doubt = key !== "mass_flow" && trend[`${key}_uncertain`][index] > 0 && "Uncertain · ";
    const aside = index >= 0 && [doubt, low !== high && h("span.spread", null, `${low} to ${high} · `), h("b", null, mean)];
    patch(caption, [h("span", null, `${label}, ${unitText(unit)}`), h("span", null, aside)]);
    if (key === "mass_flow") patch(this.legend, index >= 0 ? this.step(index) : legend());
  }

  step(index) {
    const { trend, trend: { step } } = this;
    const when = plantClock(trend, trend.time[index]).slice(0, step < 1 ? 21 : step < 60 ? 19 : 16);
    const states = Object.entries(SHADES)
      .map(([kind, name]) => [name, trend[kind][index]])
      .filter(([, seconds]) => seconds)
      .map(([name, seconds]) => (seconds >= step * 0.999 ? name : `${name} for ${duration(seconds)}`));
    return [h("span", null, [step > 1 ? `${when} + ${duration(step)}` : when, states.join(", ") || "Good"].join(" · "))];
  }

  // Where the mass flow was not Good for most of a step, a band. For less, a mark at the top.
  // Likewise where this tag was Uncertain, which a Good mass flow may not depend on.
  shade({ ctx, bbox, valToPos }, key) {
    const { time, step, now } = this.trend;
    const x = (moment) => Math.round(Math.min(Math.max(valToPos(moment, "x", true), bbox.left), bbox.left + bbox.width));
    for (const kind of Object.keys(SHADES)) {
      const [band, mark] = [new Path2D(), new Path2D()];
      this.trend[kind].forEach((ofMassFlow, n) => {
        const seconds = Math.max(ofMassFlow, this.trend[`${key}_${kind}`]?.[n] ?? 0);
        const end = time[n] < now ? Math.min(time[n] + step, now) : time[n] + step;
        const [left, right] = [x(time[n]), x(end)];
        if (!seconds || end <= this.window[0] || time[n] >= this.window[1]) return;
        if (seconds >= (end - time[n]) / 2) band.rect(left, bbox.top, Math.max(right - left, 1), bbox.height);
        else mark.rect(left, bbox.top, Math.max(right - left, 2 * devicePixelRatio), MARK_HEIGHT * devicePixelRatio);
      });
      const colour = `--${kind.replace("_", "-")}`;
      ctx.save();
      ctx.fillStyle = css(`${colour}-tint`);
      ctx.fill(band);
      ctx.fillStyle = css(colour);
      ctx.fill(mark);
      ctx.clip(band);
      if (kind === "bad") hatch(ctx, bbox);
      ctx.restore();
    }
  }

  close() {
    for (const strip of this.strips) strip.close();
  }
}

function legend() {
  return Object.entries(SHADES).map(([kind, name]) => h("span", null, h(`i.key.${kind}`), name));
}

function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds >= size) ?? [0.001, "ms"];
  return `${exact(Math.round((seconds / size) * 10) / 10)} ${unit}`;
}

function hatch(ctx, { left, top, width, height }) {
  ctx.beginPath();
  for (let x = left - height; x < left + width; x += 8 * devicePixelRatio) {
    ctx.moveTo(x, top + height);
    ctx.lineTo(x + height, top);
  }
  Object.assign(ctx, { strokeStyle: css("--bad"), lineWidth: 1, globalAlpha: 0.35 });
  ctx.stroke();
}
