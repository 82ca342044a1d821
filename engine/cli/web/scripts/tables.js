// An instance's history, revisions and objects.

import { rollBack } from "./actions.js";
import { idOf, ofInstance } from "./address.js";
import { button } from "./dialog.js";
import { element, table } from "./dom.js";
import { absolute, badge, duration, relative, took } from "./words.js";

/** @param {Run} run */
export function decisionsIn(run) {
  return (run.approvals ?? []).map(({ step, approved, by, comment }) =>
    element(
      "small",
      {},
      `${step} was ${approved ? "approved" : "rejected"}`,
      by && ` by ${by}`,
      comment && `: ${comment}`,
    ),
  );
}

/** @param {Instance} instance */
export function history({ tree, history }) {
  const row = (/** @type {Run} */ run) => ({
    key: run.id,
    cells: [
      [
        element("a.name", { href: ofInstance(idOf(tree.status), "runs", run.id) }, run.plan),
        element("small", {}, `run ${run.id}`),
      ],
      [badge(run.status), run.message && element("small.clamped", {}, run.message), decisionsIn(run)],
      run.cause,
      [run.operatorVersion, run.revision !== null && element("small", {}, `revision ${run.revision}`)],
      [absolute(run.startedAt), element("small", {}, relative(run.startedAt))],
      duration(took(run)),
    ],
  });
  return table(
    "History",
    ["Plan", "Outcome", "Cause", "Version", "Started", "Took"],
    history.toReversed().map(row),
  );
}

/** @param {Instance} instance */
export function revisions({ tree: { status }, revisions }) {
  const mayGoBack = status.parent === null && !status.uninstalling;
  const row = (/** @type {Revision} */ it) => ({
    key: it.revision,
    cells: [
      [
        element("strong", {}, it.revision),
        it.revision === status.revision && element("small", {}, "desired"),
      ],
      badge(it.state),
      it.operatorVersion,
      it.changed.join(", "),
      [it.cause, it.by && element("small", {}, `by ${it.by}`)],
      absolute(it.createdAt),
      mayGoBack &&
        it.revision !== status.revision &&
        button(`Roll back to ${it.revision}…`, rollBack(status, it.revision)),
    ],
  });
  return table(
    "Revisions",
    ["Revision", "State", "Version", "Changed", "Cause", "Made", "Action"],
    revisions.toReversed().map(row),
  );
}

/**
 * @param {InstanceStatus} status
 * @param {LiveObject[]} objects
 */
export function objects(status, objects) {
  const row = (/** @type {LiveObject} */ it) => ({
    key: `${it.instance}/${it.kind}/${it.name}`,
    cells: [
      [
        element("strong", {}, it.name),
        element("small", {}, it.kind, it.instance !== status.instance && ` · of ${it.instance}`),
      ],
      [badge(it.health), it.reason && element("small", {}, it.reason)],
      it.drift
        ? [badge(it.drift), element("small", {}, it.driftReason ?? it.fields.join(", "))]
        : element("span.muted", {}, "None"),
    ],
  });
  const isWell = (/** @type {LiveObject} */ it) => Number(it.health === "healthy" && !it.drift);
  const sorted = objects.toSorted((a, b) => isWell(a) - isWell(b));
  const repairs = (status.repairs ?? []).toReversed().map((it, place) => ({
    key: place,
    cells: [
      `${it.kind} ${it.name}`,
      [badge(it.succeeded ? "COMPLETE" : "FATAL_ERROR"), element("small", {}, it.message)],
      relative(it.at),
    ],
  }));
  return [
    objects.length > 0
      ? table("Objects", ["Object", "Health", "Drift"], sorted.map(row))
      : element("p.muted", {}, "It has no objects."),
    repairs.length > 0 && [
      element("h2", {}, "Repairs"),
      table("Repairs", ["Object", "Outcome", "When"], repairs),
    ],
  ];
}
