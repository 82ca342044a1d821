// The dialog in which a person confirms an action. It shows what that would change, and the equivalent command.

import { byId, element, show } from "./dom.js";
import { Refusal, ask, session } from "./server.js";
import { count } from "./words.js";

const LONGEST_CALL = 70000;

/**
 * A button that opens the dialog.
 * @param {string} label
 * @param {Action} action
 */
export function button(label, action, look = "plain") {
  return element(
    `button.${look}`,
    { type: "button", "data-key": label, onclick: () => confirm(action) },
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

/** @param {Action} action */
function confirm(action) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
  const preview = element(
    "section.preview",
    { "aria-live": "polite", tabindex: 0, "aria-label": "What it would change" },
    "Working out what this would change…",
  );
  const comment = /** @type {HTMLInputElement} */ (element("input", { type: "text", maxlength: 1000 }));
  const now = /** @type {HTMLInputElement} */ (
    element("input", { type: "checkbox", checked: action.startsNow })
  );
  const problem = element("p.problem", { role: "alert" });
  // The key makes a second click harmless, after an answer that was lost.
  const key = session.canAct ? crypto.randomUUID() : "";
  const seen = action.seen && {
    uid: action.seen.uid,
    revision: action.seen.revision,
    run: action.seen.run?.id,
  };

  const act = async () => {
    show(problem, null);
    try {
      await ask("actions", {
        body: {
          action: action.request,
          seen,
          asked: action.asked,
          comment: comment.value,
          now: now.checked,
          key,
        },
        timeout: LONGEST_CALL,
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
    action.takesComment && element("label.field", {}, "Comment, for the history", comment),
    action.takesNow && element("label.choice", {}, now, "Start at once, even outside a window"),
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
      element(
        `button.${action.isRisky ? "risky" : "primary"}`,
        { type: "button", onclick: act },
        action.verb,
      ),
  );
  dialog.replaceChildren();
  show(dialog, [
    element("h2", { id: "dialog-title" }, action.title),
    element("p.message", {}, action.explanation),
    action.hasPreview && preview,
    inputs,
    commandToCopy(action),
    problem,
    buttons,
  ]);
  dialog.showModal();
  if (action.hasPreview) {
    ask("preview", { body: action.request, timeout: LONGEST_CALL }).then(
      (found) => show(preview, describe(found)),
      (error) => show(preview, `What this would change is not known: ${reasonOf(error)}`),
    );
  }
}

/** @param {Action} action */
function commandToCopy(action) {
  const text = `phaseline${session.options} ${action.command.map(quoted).join(" ")}`;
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
