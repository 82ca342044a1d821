// States, times and numbers, as people read them. A state always has a shape and a word beside its colour.

import { element } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";
const SHAPES = {
  good: `${RING}M5.2 8.3l1.9 1.9l3.7-4`,
  bad: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65h-5.2l-3.65-3.65v-5.2zM5.8 5.8l4.4 4.4m0-4.4l-4.4 4.4",
  busy: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25",
  waiting: `${RING}M6.4 5.6v4.8M9.6 5.6v4.8`,
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  idle: RING,
  dropped: `${RING}M3.6 12.4l8.8-8.8`,
};

/** @typedef {keyof typeof SHAPES} Tone */

/** @type {Record<string, [Tone, string]>} */
const STATES = {
  CONVERGED: ["good", "Converged"],
  FAILED: ["bad", "Failed"],
  IN_PROGRESS: ["busy", "In progress"],
  SUPERSEDED: ["dropped", "Superseded"],
  COMPLETE: ["good", "Complete"],
  FATAL_ERROR: ["bad", "Failed"],
  ERROR: ["warning", "Retrying"],
  PENDING: ["idle", "Pending"],
  NEVER_RUN: ["idle", "Not run"],
  CANCELLED: ["dropped", "Cancelled"],
  SKIPPED: ["dropped", "Skipped"],
  WAITING: ["waiting", "Waiting"],
  healthy: ["good", "Healthy"],
  unready: ["warning", "Not ready"],
  failed: ["bad", "Failed"],
  missing: ["bad", "Missing"],
  edited: ["warning", "Edited"],
  deleted: ["bad", "Deleted"],
  unmarked: ["warning", "Taken over"],
  approval: ["waiting", "Needs approval"],
  "plan-failed": ["bad", "Last run failed"],
  overdue: ["warning", "Overdue"],
  drift: ["warning", "Drifted"],
  proposal: ["waiting", "Upgrade proposed"],
};

/**
 * @param {string} state
 * @returns {[Tone, string]}
 */
export function meaning(state) {
  return STATES[state] ?? ["idle", "Unknown"];
}

/** @param {Tone} tone */
export function icon(tone) {
  return element(
    `svg.icon.${tone}`,
    { viewBox: "0 0 16 16", "aria-hidden": "true" },
    element("path", { d: SHAPES[tone] }),
  );
}

/** @param {string} state */
export function badge(state) {
  const [tone, word] = meaning(state);
  return element(`span.badge.${tone}`, {}, icon(tone), word);
}

/** @param {Status | undefined} status */
export function isOpen(status) {
  return status === "PENDING" || status === "IN_PROGRESS" || status === "ERROR";
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(0, milliseconds) / 1000;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

/** @param {{startedAt: Time, finishedAt: Time | null}} span */
export function took({ startedAt, finishedAt }) {
  return (finishedAt ? Date.parse(finishedAt) : Date.now()) - Date.parse(startedAt);
}

/** @param {Time} time */
function onTheClock(time) {
  const format = /** @type {const} */ ({
    weekday: "short",
    day: "numeric",
    month: "short",
    hour: "2-digit",
    minute: "2-digit",
    timeZoneName: "short",
  });
  return new Date(time).toLocaleString(undefined, format);
}

/**
 * Such as "5 min ago" or "in 3 h".
 * @param {Time} time
 */
export function relative(time) {
  const ahead = Date.parse(time) - Date.now();
  const distance = duration(Math.abs(ahead));
  let text = ahead > 0 ? `in ${distance}` : `${distance} ago`;
  if (Math.abs(ahead) < 10000) text = ahead > 1000 ? "in a moment" : "just now";
  return element("time", { datetime: time, title: onTheClock(time) }, text);
}

/**
 * In the reader's own time zone.
 * @param {Time} time
 */
export function absolute(time) {
  return element("time", { datetime: time }, onTheClock(time));
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}
