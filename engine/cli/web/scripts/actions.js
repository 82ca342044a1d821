// What a person can do. Each deed is confirmed in a dialog, which shows what it would change and its command.

import { idOf } from "./address.js";
import { byId, element, show } from "./dom.js";
import { Refusal, ask, session } from "./server.js";
import { count } from "./words.js";

const LONGEST_CALL = 70000;

/** @param {Id} id */
const about = (id) => ["--instance", id.name, "-n", id.namespace];

/**
 * @param {"approve" | "reject"} action
 * @param {Id} instance
 * @param {Approval} approval
 */
function decision(action, instance, approval) {
  const step = `${approval.phase}/${approval.step}`;
  return {
    action: { action, instance, run: approval.run, step },
    command: ["plan", action, ...about(instance), "--run", String(approval.run), `--step=${step}`],
    takesComment: true,
    asked: approval.since,
  };
}

/** @type {(id: Id, approval: Approval) => Deed} */
export const approve = (id, approval) => ({
  ...decision("approve", id, approval),
  title: `Approve ${approval.step} in ${id.name}?`,
  explanation: approval.message,
  verb: "Approve",
  hasPreview: true,
});

/** @type {(id: Id, approval: Approval) => Deed} */
export const reject = (id, approval) => ({
  ...decision("reject", id, approval),
  title: `Reject ${approval.step} in ${id.name}?`,
  explanation: `The step fails, and plan ${approval.plan} stops after its clean-up. A retry asks again.`,
  verb: "Reject",
  isRisky: true,
});

/** @type {(proposal: Proposal) => Deed} */
export const upgrade = (proposal) => ({
  title: `Upgrade ${proposal.changes.map((change) => change.instance).join(" and ")}?`,
  explanation: `This carries out proposal ${proposal.id}, unless an instance or a package has changed since it was made.`,
  verb: "Upgrade",
  action: { action: "upgrade", proposal: proposal.id },
  command: ["upgrades", "approve", proposal.id],
  hasPreview: true,
  takesNow: true,
});

/** @type {(seen: InstanceStatus) => Deed} */
export const retry = (seen) => ({
  title: `Retry what has failed or is unfinished in ${seen.instance}?`,
  explanation:
    "Each plan that stands failed goes on, and so does the latest run. Tasks that have completed are repeated only where a clean-up may have undone them.",
  verb: "Retry",
  hasPreview: true,
  action: { action: "retry", instance: idOf(seen) },
  command: ["plan", "retry", ...about(idOf(seen))],
  seen,
  takesNow: seen.window?.open === false,
});

/** @type {(seen: InstanceStatus, plans: string) => Deed} */
export const startNow = (seen, plans) => ({
  ...retry(seen),
  title: `Start plan ${plans} in ${seen.instance} outside its window?`,
  explanation: "The package marks it as disruptive. Whatever else has failed in the instance is retried too.",
  verb: "Start now",
  command: [...retry(seen).command, "--now"],
  startsNow: true,
});

/** @type {(seen: InstanceStatus, plan: string) => Deed} */
export const cancel = (seen, plan) => ({
  title: `Cancel plan ${plan} in ${seen.instance}?`,
  explanation: "Its tasks stop, in the children too, and its clean-up runs. What it has applied stays.",
  verb: "Cancel the plan",
  action: { action: "cancel", instance: idOf(seen) },
  command: ["plan", "cancel", ...about(idOf(seen))],
  seen,
  isRisky: true,
});

/** @type {(seen: InstanceStatus, plan: string) => Deed} */
export const trigger = (seen, plan) => ({
  title: `Run plan ${plan} in ${seen.instance}?`,
  explanation: "It runs when its turn comes, with the instance's present values.",
  verb: "Run",
  action: { action: "trigger", instance: idOf(seen), plan },
  command: ["plan", "trigger", ...about(idOf(seen)), `--name=${plan}`],
  seen,
  hasPreview: true,
  takesNow: seen.window?.open === false,
});

/** @type {(seen: InstanceStatus, to: number) => Deed} */
export const rollBack = (seen, to) => ({
  title: `Roll ${seen.instance} back to revision ${to}?`,
  explanation:
    "The steps that have started since are undone where the package says how. Then that revision is deployed again.",
  verb: "Roll back",
  action: { action: "rollback", instance: idOf(seen), to },
  command: ["rollback", ...about(idOf(seen)), "--to", String(to)],
  seen,
  isRisky: true,
  hasPreview: true,
});

/**
 * @param {string} label
 * @param {Deed} deed
 */
export function button(label, deed, look = "plain") {
  return element(
    `button.${look}`,
    { type: "button", "data-key": label, onclick: () => confirm(deed) },
    label,
  );
}

/** @param {string} word */
function quoted(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** @param {unknown} error */
function reasonOf(error) {
  return error instanceof Refusal ? error.message : "the server has not answered";
}

/** @param {Deed} deed */
function confirm(deed) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
  const preview = element(
    "section.preview",
    { "aria-live": "polite", tabindex: 0, "aria-label": "What it would change" },
    "Working out what this would change…",
  );
  const comment = /** @type {HTMLInputElement} */ (element("input", { type: "text", maxlength: 1000 }));
  const now = /** @type {HTMLInputElement} */ (
    element("input", { type: "checkbox", checked: deed.startsNow })
  );
  const problem = element("p.problem", { role: "alert" });
  // The key makes a second click harmless, after an answer that was lost.
  const key = session.canAct ? crypto.randomUUID() : "";
  const seen = deed.seen && { uid: deed.seen.uid, revision: deed.seen.revision, run: deed.seen.run?.id };

  const act = async () => {
    show(problem, null);
    try {
      await ask("actions", {
        body: { action: deed.action, seen, asked: deed.asked, comment: comment.value, now: now.checked, key },
        patience: LONGEST_CALL,
      });
      dialog.close();
      show(byId("toast"), element("p", {}, "The request is recorded. The instance shows how it goes."));
      setTimeout(() => show(byId("toast"), null), 5000);
      dispatchEvent(new Event("refresh"));
    } catch (error) {
      show(
        problem,
        error instanceof Refusal
          ? `Refused: ${error.message}`
          : "The server has not answered, so it is not known whether this was recorded. It is safe to try again.",
      );
    }
  };
  const inputs = session.canAct && [
    deed.takesComment && element("label.field", {}, "Comment, for the history", comment),
    deed.takesNow && element("label.choice", {}, now, "Start at once, even outside a window"),
  ];
  const buttons = element(
    "div.buttons",
    {},
    element(
      "button.plain",
      { type: "button", autofocus: true, onclick: () => dialog.close() },
      session.canAct ? "Not now" : "Close",
    ),
    session.canAct &&
      element(`button.${deed.isRisky ? "risky" : "primary"}`, { type: "button", onclick: act }, deed.verb),
  );
  dialog.replaceChildren();
  show(dialog, [
    element("h2", { id: "dialog-title" }, deed.title),
    element("p.message", {}, deed.explanation),
    deed.hasPreview && preview,
    inputs,
    commandToCopy(deed),
    problem,
    buttons,
  ]);
  dialog.showModal();
  if (deed.hasPreview) {
    ask("preview", { body: deed.action, patience: LONGEST_CALL }).then(
      (found) => show(preview, describe(found)),
      (error) => show(preview, `What this would change is not known: ${reasonOf(error)}`),
    );
  }
}

/** @param {Deed} deed */
function commandToCopy(deed) {
  const text = `phaseline${session.options} ${deed.command.map(quoted).join(" ")}`;
  const code = element("code", {}, text);
  const copy = async () => {
    getSelection()?.selectAllChildren(code);
    // A page that is served without TLS has no clipboard, and then the text is only selected.
    const isCopied = await navigator.clipboard?.writeText(text).then(
      () => true,
      () => false,
    );
    show(copier, isCopied ? "Copied" : "Selected");
  };
  const copier = element("button.plain", { type: "button", onclick: copy }, "Copy");
  const lead = session.canAct
    ? "The same, as a command:"
    : "This view is read-only. Run this command instead:";
  return element("div", {}, element("small", {}, lead), element("div.command", {}, code, copier));
}

/** @param {Preview} preview */
function describe({ runs, changes, changeCount, warnings, failure }) {
  const change = (/** @type {Preview["changes"][number]} */ { action, kind, name, restarts, fields }) =>
    element(
      "li",
      {},
      element("strong", {}, action),
      ` ${kind} ${name}`,
      restarts && ", which restarts its pods",
      fields.length > 0 && element("small", {}, fields.join(", ")),
    );
  return [
    element("h3", {}, "What it would change"),
    failure && element("p.problem", {}, `It would not complete: ${failure}`),
    runs.map((run) => element("p", {}, `Plan ${run.plan} runs in ${run.instance}, because ${run.reason}.`)),
    changeCount > 0
      ? element("ul", {}, changes.map(change))
      : element("p", {}, "The dry run has found no object that would change."),
    changeCount > changes.length &&
      element("p", {}, `And ${count(changeCount - changes.length, "more object")}.`),
    warnings.length > 0 &&
      element(
        "details",
        {},
        element("summary", {}, `${count(warnings.length, "note")} on what the dry run cannot show`),
        warnings.map((warning) => element("small", {}, warning)),
      ),
  ];
}
