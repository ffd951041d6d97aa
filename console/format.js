// Values as people read them.

import { badge, codeOf, h } from "./dom.js";

/** @param {unknown} number */
export const count = (number) => (typeof number === "number" ? number.toLocaleString() : JSON.stringify(number));

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(2, Math.floor(Math.log10(size || 1) / 3));
  return `${(size / 1000 ** power).toFixed(power && 1)} ${[size === 1 ? "byte" : "bytes", "kB", "MB"][power]}`;
}

/** @param {number} seconds */
export function span(seconds) {
  /** @type {[number, string][]} */
  const units = [
    [86_400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

/** @param {HTMLTimeElement} element */
function tick(element) {
  const ahead = (Date.parse(element.dateTime) - Date.now()) / 1000;
  const past = ahead > -60 ? "just now" : `${span(-ahead)} ago`;
  const text = element.matches(".left") ? `${span(Math.max(0, ahead))} left` : past;
  if (element.textContent !== text) element.textContent = text;
  return element;
}

setInterval(() => document.querySelectorAll("time").forEach((element) => element.className && tick(element)), 1000);

/** @param {string} at @param {string} className */
const time = (at, className) => h("time", { dateTime: at, title: new Date(at).toLocaleString(), className });

/** @param {string} at */
export const ago = (at) => tick(time(at, "ago"));

/** @param {string} at */
export const left = (at) => tick(time(at, "left"));

/** The time of day, with the date unless that is today. @param {string} at */
export function clock(at) {
  const date = new Date(at);
  const day =
    date.toDateString() === new Date().toDateString()
      ? ""
      : `${date.toLocaleDateString([], { month: "short", day: "numeric" })}, `;
  return Object.assign(time(at, ""), { textContent: day + date.toLocaleTimeString([], { hourCycle: "h23" }) });
}

/** @type {Record<string, Tone>} */
const TONES = {
  pending: "warn",
  proposed: "warn",
  stop_requested: "warn",
  running: "info",
  approved: "good",
  released: "good",
  active: "good",
  completed: "good",
  denied: "bad",
  failed: "bad",
  high: "bad",
};

/** @param {string} name */
export const status = (name) => badge(name.replaceAll("_", " "), TONES[name]);

/** Text in which no character can hide or turn the rest around. @param {string} text */
export function visible(text) {
  return text
    .split(
      /((?![\n\t]|(?<=\p{Extended_Pictographic})\ufe0f)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u,
    )
    .map((part, index) => (index % 2 ? h("mark", {}, codeOf(part)) : part));
}

/** Text that could not be taken for another kind of value. @param {unknown} value @returns {value is string} */
const isPlainlyText = (value) =>
  typeof value === "string" && !/^(?:|null|true|false|-?\d[\d.eE+-]*|[[{"].*[\]}"])$/.test(value);

/** An object's members, each whole. @param {unknown} value */
export function members(value) {
  const json = (/** @type {unknown} */ it) => JSON.stringify(it, null, JSON.stringify(it).length > 60 ? 2 : 0);
  const exact = (/** @type {unknown} */ it) => h("pre", {}, visible(isPlainlyText(it) ? it : json(it)));
  const entries =
    value && typeof value === "object" && !Array.isArray(value) && !JSON.isRawJSON?.(value)
      ? Object.entries(value)
      : [];
  return entries.length
    ? h(
        "dl",
        "members",
        entries.map(([name, it]) => [h("dt", {}, visible(name)), h("dd", {}, exact(it))]),
      )
    : exact(value);
}

/** What can be limited. @type {{name: string, label: string, unit?: number}[]} */
export const METERS = [
  { name: "tool_calls", label: "Tool calls" },
  { name: "tokens", label: "Tokens" },
  { name: "spend_micros", label: "Spend", unit: 1e6 },
  { name: "wall_clock_seconds", label: "Minutes", unit: 60 },
  { name: "subagents", label: "Subagents" },
  { name: "delegations", label: "Delegations" },
];
