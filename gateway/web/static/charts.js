// What the charts share, and the model's curve. uPlot draws them.

import { h, patch } from "./dom.js";
import { exact, inUnit } from "./format.js";
import uPlot from "./uplot.js";

export const css = (name) => getComputedStyle(document.body).getPropertyValue(name);

export function axis(options) {
  const line = { stroke: css("--line"), width: 1 };
  const font = `12px ${css("font-family")}`;
  const values = (_, ticks) => ticks.map(exact);
  return { stroke: css("--muted"), grid: line, ticks: { show: false }, font, values, ...options };
}

export function line(options) {
  return { stroke: css("--ink"), width: 1.5, pxAlign: 0, points: { show: false }, ...options };
}

// A plot under a caption. It follows the width of its box.
export class Plot {
  constructor(parent, height, options) {
    this.caption = parent.appendChild(document.createElement("figcaption"));
    const box = parent.appendChild(document.createElement("div"));
    const fixedOptions = { width: 300, height, legend: { show: false }, padding: [8, 20, 0, 0] };
    this.plot = new uPlot({ ...fixedOptions, ...options }, [], box);
    this.sizes = new ResizeObserver(() => {
      if (box.clientWidth) this.plot.setSize({ width: box.clientWidth, height });
    });
    this.sizes.observe(box);
  }

  close() {
    this.sizes.disconnect();
    this.plot.destroy();
  }
}

export class CurveChart {
  element = document.createElement("figure");
  // An element and not a drawing, so that it goes with the other live values.
  marker = document.createElement("div");

  constructor() {
    this.chart = new Plot(this.element, 440, {
      scales: { x: { time: false } },
      axes: [axis({ size: 28, space: 64, values: (_, t) => t.map((c) => `${exact(c)} °C`) }), axis({ size: 48 })],
      series: [{}, line({ stroke: css("--muted"), dash: [4, 4] }), line({ width: 2 })],
      cursor: { show: false },
      hooks: { draw: [(plot) => this.mark(plot)] },
    });
    this.chart.plot.over.append(this.marker);
    const key = [h("i.key.solid"), "Good", h("i.key.dashed"), "Uncertain"];
    patch(this.chart.caption, [h("span", null, "kg/m³"), h("span", null, key)]);
  }

  show(curve, meter) {
    this.meter = meter;
    const good = curve.density.map((density, index) => (curve.good[index] ? density : null));
    this.chart.plot.setData([curve.temperature, curve.density, good]);
  }

  mark(plot) {
    const [temperature, density] = [this.meter?.temperature.value, this.meter?.density.value];
    if (temperature == null || density == null) return patch(this.marker, []);
    const [x, y] = [plot.valToPos(temperature, "x"), plot.valToPos(density, "y")];
    const text = `${inUnit(temperature, "degC")} °C, ${inUnit(density, "kg/m3")} kg/m³`;
    const side = x > plot.over.clientWidth / 2 && "left";
    const place = { "--x": `${x}px`, "--y": `${y}px`, class: side };
    patch(this.marker, [h("div.point.live", place, h("span", null, text))]);
  }

  close() {
    this.chart.close();
  }
}
