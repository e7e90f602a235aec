// Asks the gateway once a second, draws the view that the address names, and notices silence.

import { get, Missing, Refusal } from "./api.js";
import { balanceView } from "./balance.js";
import { booksView } from "./books.js";
import { clientsView } from "./clients.js";
import { devicesView } from "./devices.js";
import { h, patch } from "./dom.js";
import { plantTime } from "./format.js";
import { withMasters } from "./masters.js";
import { meterView } from "./meter-loader.js";
import { overview } from "./overview.js";
import { leave, returnTo } from "./places.js";

const EVERY_MS = 1000;
const LIVE_FOR_MS = 4000;

const [header, alert, main] = ["header", "#alert", "main"].map((s) => document.querySelector(s));
// These keep their filters while the user looks at something else.
const lists = { meters: overview(refresh), books: booksView(refresh), devices: devicesView(refresh), clients: withMasters(clientsView(draw)) };

let tab, view, status, data, failure, missing, timer;
let round = 0;
let askedAt = Date.now();

function navigate() {
  const place = new URLSearchParams(location.hash.slice(1));
  tab = Object.keys(lists).find((name) => place.has(name)) ?? "meters";
  if (data) leave(view);
  view?.close?.();
  if (place.has("meter")) view = meterView(place.get("meter"), draw);
  else view = place.has("balance") ? balanceView(place.get("balance"), draw) : lists[tab];
  data = missing = null;
  if (failure instanceof Refusal) failure = null;
  draw();
  refresh();
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const started = Date.now();
  const [newStatus, newData] = await Promise.allSettled([get("status"), view.load()]);
  if (mine !== round) return;
  // A page that nobody sees costs the gateway nothing.
  if (!document.hidden) timer = setTimeout(refresh, Math.max(200, started + EVERY_MS - Date.now()));
  // These files may not fit the answers of another version.
  if (status && newStatus.value && newStatus.value.version !== status.version) return location.reload();
  missing = newData.reason instanceof Missing ? newData.reason : null;
  failure = newStatus.reason ?? (missing ? null : newData.reason);
  const arrived = !data;
  if (!failure) [status, data, askedAt] = [newStatus.value, newData.value, started];
  draw();
  if (arrived && data) returnTo(view);
}

function draw() {
  drawFrame();
  patch(main, data ? view.draw(data, status).filter(Boolean) : [missing && notFound()].filter(Boolean));
}

function notFound() {
  const back = h("a.button", { href: "#meters" }, "All meters");
  return h("section.panel", null, h("div.heading", null, h("p", null, missing.message), back));
}

function drawFrame() {
  const lost = Boolean(failure) || Date.now() - askedAt > LIVE_FOR_MS;
  const { Bad = 0, Uncertain = 0 } = status?.meters ?? {};
  const counts = [Bad && `${Bad} Bad`, Uncertain && `${Uncertain} Uncertain`].filter(Boolean);
  const state = lost ? (document.hidden ? "Paused" : "No live data") : counts.join(", ");
  document.title = [state, view.title, "rhogate"].filter(Boolean).join(" · ");
  document.body.classList.toggle("lost", lost);
  const warnings = [
    gravestProblem(),
    status?.config_problem && ["The file on disk is not the one that runs.", status.config_problem],
    status?.why_not_active && [status.role === "standby" ? "Standby." : "The totals are Bad.", status.why_not_active],
    status?.pair_problem && ["The pair needs attention.", status.pair_problem],
    status?.simulated && ["Simulated.", "No device here is real, so neither is any flow or total."],
  ];
  patch(alert, warnings.filter(Boolean).map(([what, more]) => h("p", null, h("b", null, what), " ", more)));
  const rejected = status?.rejected_clients;
  patch(header, [
    h("a.brand", { href: "#", title: status && `Version ${status.version}` }, "rhogate"),
    h(
      "nav",
      null,
      link("meters", "Meters", count("bad", Bad, "Bad"), count("uncertain", Uncertain, "Uncertain")),
      link("books", "Books"),
      link("devices", "Devices", count("bad", status?.failing_devices, "failing")),
      link("clients", "Clients", count("uncertain", rejected, "rejected")),
    ),
    h("span.clock.live", { title: status?.timezone }, status && plantTime(status.time)),
  ]);
}

// A headline and what to do, for whatever concerns the whole gateway.
function gravestProblem() {
  if (failure instanceof Refusal) return ["No live data.", failure.message];
  if (failure) {
    return [
      `No contact with the gateway${status ? ` since ${plantTime(status.time)}` : ""}.`,
      "Values are hidden until it answers. Check the network, and that the gateway runs.",
    ];
  }
  if (status?.polling === false) {
    return ["Polling has stalled.", "See Devices and the log, and restart the gateway."];
  }
  if (status?.saving_problem) return ["Totals are not being saved.", status.saving_problem];
  if (status?.overloaded) {
    return [
      "The gateway is overloaded.",
      "Clients must wait, and polling goes on. Have them read fewer tags, or less often.",
    ];
  }
  const restored = status?.restored_totals;
  return restored > 0 && [
    `The totals of ${restored === 1 ? "1 meter" : `${restored} meters`} were restored from an older copy.`,
    "They are Uncertain until you confirm or raise each with `rhogate totals set`.",
  ];
}

function link(name, text, ...counts) {
  return h("a", { href: `#${name}`, "aria-current": name === tab ? "page" : null }, h("span.label", null, text), counts);
}

function count(kind, number, word) {
  const label = `${number} ${word}`;
  return number > 0 && h(`span.badge.live.${kind}`, { title: label, "aria-label": label }, number);
}

addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => {
  drawFrame();
  if (!document.hidden) refresh();
});
// Values also grow old with no request failing, as on a tablet that has been asleep.
setInterval(drawFrame, 500);
navigate();
