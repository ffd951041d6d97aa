// One stream of the owner's events keeps every page current, since a browser allows only six connections.

import { Refusal, get, parse, pause } from "./api.js";
import { toast } from "./dom.js";

/** @type {Set<(event: Activity) => void>} */
const listeners = new Set();

/** Follows the events after a position, through any restart of the server. @param {number} after */
export function follow(after) {
  const source = new EventSource(`/hux/v1/stream?after=${after}`);
  source.onmessage = (frame) => {
    const event = parse(frame.data);
    after = event.position;
    listeners.forEach((listener) => listener(event));
  };
  source.onerror = async () => {
    source.close();
    // Only a request can tell a server that is down from a session that has ended or been replaced.
    if (await persist(() => get("/hux/v1/manifest")).catch(() => false)) setTimeout(follow, 200, after);
  };
}

/** @param {AbortSignal} signal @param {(event: Activity) => void} listener */
export function onEvent(signal, listener) {
  if (signal.aborted) return;
  listeners.add(listener);
  signal.addEventListener("abort", () => listeners.delete(listener));
}

/** Tries until the server answers. @template T @param {() => Promise<T>} attempt @param {AbortSignal} [signal] @returns {Promise<T>} */
export async function persist(attempt, signal) {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Refusal && error.isPassing) || signal?.aborted) throw error;
      await pause(700);
    }
  }
}

/**
 * Loads now, and again after each event that matters. Loads never overlap, and a burst of events makes one.
 * @param {AbortSignal} signal @param {(event: Activity) => boolean} matters @param {() => Promise<unknown>} load
 * @returns {Promise<() => void>} has it load again
 */
export async function keepCurrent(signal, matters, load) {
  let [isLoading, isStale] = [true, false];
  const refresh = async () => {
    isStale = true;
    if (isLoading) return;
    for (isLoading = true; isStale && !signal.aborted; await pause(250)) {
      isStale = false;
      await persist(load, signal).catch((error) => signal.aborted || toast(error.message, "bad"));
    }
    isLoading = false;
  };
  onEvent(signal, (event) => matters(event) && refresh());
  await persist(load, signal);
  isLoading = false;
  if (isStale) refresh();
  return refresh;
}

/** For what no event announces. @param {AbortSignal} signal @param {() => void} refresh */
export function poll(signal, refresh) {
  const timer = setInterval(() => (signal.aborted ? clearInterval(timer) : document.hidden || refresh()), 5000);
}
