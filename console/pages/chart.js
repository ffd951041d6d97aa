// How many records came in each step of time, as stacked bars.

import { h, svg } from "../dom.js";
import { count } from "../format.js";

/** Each with the families that it counts. */
const SERIES = Object.entries({
  Activity: ["activity"],
  Autonomy: ["autonomy"],
  Records: ["memory", "privacy", "project", "artifact", "research", "repo", "access"],
  Audit: ["audit"],
});

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** @param {VolumeStep[]} steps @param {Intl.DateTimeFormatOptions} format */
export function chart(steps, format) {
  const stacks = steps.map(({ families }) => SERIES.map(([, names]) => sum(names.map((name) => families[name] ?? 0))));
  const [most, when] = [
    Math.max(1, ...stacks.map(sum)),
    (/** @type {number} */ index) => new Date(steps[index].start).toLocaleString([], format),
  ];
  const bars = stacks.map((stack, x) =>
    svg(
      "g",
      {},
      svg(
        "title",
        {},
        `${when(x)}: ${stack.map((number, index) => `${count(number)} ${SERIES[index][0].toLowerCase()}`).join(", ")}`,
      ),
      stack.map((height, index) =>
        svg("rect", {
          class: `series-${index}`,
          x: x + 0.12,
          y: most - sum(stack.slice(0, index + 1)),
          width: 0.76,
          height,
        }),
      ),
    ),
  );
  const label = `${count(sum(stacks.map(sum)))} records since ${when(0)}`;
  const legend = SERIES.map(([name], index) =>
    h("span", `legend series-${index}`, name, " ", h("span", "muted", count(sum(stacks.map((stack) => stack[index]))))),
  );
  return h(
    "figure",
    {},
    h("small", "muted", count(most)),
    svg(
      "svg",
      {
        class: "chart",
        viewBox: `0 0 ${steps.length} ${most}`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": label,
      },
      bars,
    ),
    h(
      "div",
      "row apart muted",
      [0, steps.length / 2, steps.length - 1].map((index) => h("small", {}, when(Math.floor(index)))),
    ),
    h("figcaption", "row", legend),
  );
}
