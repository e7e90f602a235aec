// The meter's view and its charts are half of the page's code, so they come when first needed.

import { get, SILENCE } from "./api.js";

let failed = false;

export function meterView(name, redraw) {
  let view, closed;

  async function load() {
    // A browser never asks again for a module that did not arrive.
    if (failed) await get("status").then(() => location.reload());
    const module = await import("./meter.js").catch(() => {
      failed = true;
      throw new Error(SILENCE);
    });
    if (closed) return null;
    view ??= module.meterView(name, redraw);
    return view.load();
  }

  function close() {
    closed = true;
    view?.close();
  }

  return { title: name, load, draw: (data) => view.draw(data), close };
}
