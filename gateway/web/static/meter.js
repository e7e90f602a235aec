import { get } from "./api.js";
import { CurveChart } from "./charts.js";
import { h } from "./dom.js";
import { exact, fixed, NO_NUMBER, significant, unitText } from "./format.js";
import { Nodes } from "./nodes.js";
import { reason, tint, today } from "./overview.js";
import { amount, badge, panel } from "./parts.js";
import { Spans } from "./spans.js";
import { Trend } from "./trend.js";

export function meterView(name, redraw) {
  const trend = new Trend(name, redraw);
  const curveChart = new CurveChart();
  const nodes = new Nodes(redraw);
  const spans = new Spans({ meter: name }, redraw);

  async function load() {
    const data = await Promise.all(["meter", "curve"].map((path) => get(path, name)));
    trend.follow();
    spans.follow(data[0].open);
    return data;
  }

  function draw([meter, curve]) {
    curveChart.show(curve, meter);
    const inputs = [[curve.pressure, "bara"], [curve.concentration, "%"]].filter(([number]) => number != null);
    const at = inputs.map(([number, unit], place) => ` ${place ? "and" : "at"} ${fixed(number, 1)} ${unit}`).join("");
    return [
      summary(meter),
      h("div.chain", null, meter.chain.map((link) => stage(link, reason(meter)))),
      h(
        "div.pair",
        null,
        trend.panel(),
        curve.temperature.length > 0 &&
          panel(["Density model", h("span.live", null, at)], null, curveChart.element),
      ),
      h(
        "div.pair.totals",
        null,
        spans.panel(meter.open),
        panel("Totals", null, h("dl", null, Object.entries(meter.totals).map(total))),
      ),
      nodes.panel(meter),
    ];
  }

  function close() {
    trend.close();
    curveChart.close();
  }

  return { load, draw, close };
}

function summary(meter) {
  const { mass_flow: flow } = meter;
  const figure = (label, content) => h("div.figure", null, h("small", null, label), content);
  const codes = `${meter.status_code} · Reason ${meter.reason_code} · Health: ${meter.health}`;
  return h(
    "section.panel.summary",
    { class: tint(meter) },
    h("div.name", null, h("h1", null, meter.name), h("small", null, meter.description)),
    figure("Quality", badge(flow.quality)),
    figure("Mass flow", amount(flow)),
    figure("Today", today(meter)),
    reason(meter) && h("p.live", null, reason(meter), h("small", null, codes)),
    !reason(meter).includes(meter.today.reason) && h("p.live", null, h("small", null, `Today: ${meter.today.reason}`)),
  );
}

function stage({ tag, source, steps, assumption, result }, alreadySaid) {
  const abnormal = result.quality !== "Good";
  return h(
    "section.panel.stage",
    { class: result.quality.toLowerCase() },
    h("div.heading", null, h("h2", null, tag), abnormal && badge(result.quality)),
    h("p.note", null, source),
    h("dl", null, steps.map(step)),
    Boolean(assumption) && h("p.note.live", null, assumption),
    !alreadySaid.includes(result.reason) && h("p.note.live", null, result.reason),
    h("div.result", null, amount(result, tag === "MassFlowUncertainty" ? (share) => significant(share, 2) : exact)),
  );
}

function step({ label, value, unit }) {
  const text = typeof value === "number" ? `${exact(value)} ${unitText(unit)}` : value;
  return h("div", null, h("dt", null, label), h("dd.live", { class: typeof value === "number" && "number" }, text ?? NO_NUMBER));
}

function total([tag, value]) {
  return h("div", null, h("dt", null, tag), h("dd", null, amount(value)));
}
