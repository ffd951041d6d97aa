// Calls to the server. The session's cookie goes with each, and no script can read it.

export class Refusal extends Error {
  /** @param {number} status 0 if there was no answer @param {string} message @param {Record<string, any>} [details] */
  constructor(status, message, details = {}) {
    super(message);
    this.status = status;
    this.details = details;
  }

  get isPassing() {
    return [0, 429, 502, 503, 504].includes(this.status);
  }
}

/** Fires `answered`, `unanswered` and `signed-out`. */
export const connection = new EventTarget();

/** @type {string | null} */
let epoch = null;

/** Whom this tab shows. The cookie is all tabs', so another may have signed in as someone else. @type {Record<string, string>} */
export const owner = {};
export const shown = { keyId: "" };

/**
 * Keeps a number that JavaScript would round as it was written, since a person may be approving it.
 * @param {string} _key @param {unknown} value @param {{source: string}} [context]
 */
function exactly(_key, value, context) {
  const isChanged = typeof value === "number" && context && String(value) !== context.source;
  return isChanged && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
}

/** @param {string} text @returns {any} */
export const parse = (text) => JSON.parse(text, exactly);

/** @param {string} path @param {RequestInit} [request] */
export async function respond(path, request) {
  const response = await fetch(path, { ...request, headers: { ...owner, ...request?.headers } }).catch(() => null);
  connection.dispatchEvent(new Event(response ? "answered" : "unanswered"));
  if (!response) throw new Refusal(0, "The server cannot be reached.");

  // After a restore, positions and revisions mean something else.
  const itsEpoch = response.headers.get("X-Docket-Epoch") ?? epoch;
  if ((epoch ??= itsEpoch) !== itsEpoch) location.reload();
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  const { message = `The server answered ${response.status}.`, details } = body.error ?? body;
  if (details?.field in owner) location.reload();
  else if (response.status === 401) connection.dispatchEvent(new Event("signed-out"));
  throw new Refusal(response.status, message, details);
}

/** A path with a query, without the values that are empty. @param {string} path @param {Record<string, unknown>} values */
export function withQuery(path, values) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : path;
}

/** @param {string} path @param {Record<string, unknown>} [query] */
export const get = async (path, query = {}) => parse(await (await respond(withQuery(path, query))).text());

/** @param {string} path */
export const getIfThere = (path) => get(path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

/**
 * The first `count` items of a list, over as many pages as it takes.
 * @param {string} path @param {Record<string, unknown>} query @param {number} count
 * @returns {Promise<{items: any[], hasMore: boolean}>}
 */
export async function first(path, query, count) {
  const items = [];
  let cursor = null;
  do {
    /** @type {Page<unknown>} */
    const page = await get(path, { ...query, cursor, limit: Math.min(1000, count - items.length) });
    items.push(...page.items);
    cursor = page.next;
  } while (cursor != null && items.length < count);
  return { items, hasMore: cursor != null };
}

/**
 * A command. One that gets no answer is sent again under its key, so it has one effect.
 * @param {string} method @param {string} path @param {unknown} [body] @param {number} [revision]
 */
export async function send(method, path, body, revision) {
  /** @type {Record<string, string>} */
  const headers = { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
  if (revision !== undefined) headers["If-Match"] = String(revision);
  for (let triesLeft = 4; ; triesLeft--) {
    try {
      // Only these routes hold a request to the owner that it names.
      if (!path.startsWith("/hux/") && (await get("/admin/v1/key")).id !== shown.keyId) {
        location.reload();
        throw new Refusal(401, "Another session has begun in this browser.");
      }
      return parse(await (await respond(path, { method, headers, body: JSON.stringify(body) })).text());
    } catch (error) {
      if (!(error instanceof Refusal && error.isPassing && triesLeft)) throw error;
      await pause(750);
    }
  }
}

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

/** A template whose values stay single parts of a path. @param {TemplateStringsArray} parts @param {(string | number)[]} values */
export const route = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));
