// Where a run's time went: one bar for each step.

import { element } from "./dom.js";
import { duration, icon, meaning, took } from "./words.js";

const SHORTEST_BAR = 0.6;

/** @param {Timeline} run */
export function timeline(run) {
  if (run.steps.length === 0) return element("p.muted", {}, "No step has started.");
  const start = Date.parse(run.startedAt);
  const whole = Math.max(took(run), 1);
  const row = (/** @type {Timeline["steps"][number]} */ span) => {
    const [tone, word] = meaning(span.status);
    const length = took({ ...span, finishedAt: span.finishedAt ?? run.finishedAt });
    const left = Math.min((100 * (Date.parse(span.startedAt) - start)) / whole, 100 - SHORTEST_BAR);
    const width = Math.max((100 * length) / whole, SHORTEST_BAR);
    const facts = [
      duration(length),
      word,
      span.attempts > 1 && `${span.attempts} attempts`,
      span.critical && run.finishedAt && "critical path",
    ];
    return element(
      "li",
      {},
      element(
        "span.label",
        {},
        icon(tone),
        element("span", {}, element("span.muted", {}, `${span.phase} / `), span.step),
      ),
      element(
        `svg.bar.${tone}`,
        { "aria-hidden": "true" },
        element("rect", { x: `${left.toFixed(2)}%`, width: `${width.toFixed(2)}%`, height: "100%", rx: 3 }),
      ),
      element("small", {}, facts.filter(Boolean).join(" · ")),
    );
  };
  const scale = element(
    "li.scale",
    { "aria-hidden": "true" },
    element("span"),
    element("small", {}, element("span", {}, "0 s"), element("span", {}, duration(whole))),
  );
  return element("ol.timeline", { "aria-label": "Timeline" }, scale, run.steps.map(row));
}
