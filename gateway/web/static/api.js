const TIMEOUT_MS = 3000;
export const SILENCE = "The gateway did not answer.";

// The gateway answered, but with an error. The message is its own sentence.
export class Refusal extends Error {}

// What was asked for does not exist, or no longer does.
export class Missing extends Refusal {}

// `query` is a meter's name, or an object. A list in it repeats its key, and a null is left out.
export function address(path, query = {}) {
  const pairs = Object.entries(typeof query === "string" ? { meter: query } : query)
    .flatMap(([key, values]) => [values].flat().map((value) => [key, value]))
    .filter(([, value]) => value != null);
  return pairs.length ? `api/${path}?${new URLSearchParams(pairs)}` : `api/${path}`;
}

// Every error that this throws has a message that is fit to show.
export async function get(path, query) {
  let response, text;
  try {
    response = await fetch(address(path, query), { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.ok) return await response.json();
    // Anything else comes from a proxy that has lost the gateway.
    if (response.headers.get("Content-Type")?.startsWith("text/plain")) text = await response.text();
  } catch {
    // The browser's own words, such as "Failed to fetch", tell a user nothing.
  }
  if (!text) throw new Error(SILENCE);
  throw response.status === 404 ? new Missing(text) : new Refusal(text);
}
