// Asks how an instance's objects are doing now. That costs many calls to the cluster, so each answer is kept for
// a while, and the rest of the page does not wait for it.

import { idOf, pathOf } from "./address.js";
import { ask } from "./server.js";

const ASK_AGAIN_AFTER = 10000;
/** An older answer is not shown, as when a tab that was hidden comes back. */
const OUTDATED_AFTER = 30000;

/**
 * Makes a function that gives the latest answer at once, and asks for a newer one when that is due. While there
 * is no answer, it gives a sentence that says why.
 * @template {object} T
 * @param {string} part The last part of the route.
 * @returns {(status: InstanceStatus) => T | string}
 */
function polled(part) {
  /** @type {{path: string, answer: T | string, answeredAt: number, isAsking: boolean} | null} */
  let latest = null;
  return (status) => {
    const path = pathOf(idOf(status), part);
    if (latest?.path !== path || (!latest.isAsking && Date.now() - latest.answeredAt > OUTDATED_AFTER)) {
      latest = { path, answer: "Asking the cluster…", answeredAt: 0, isAsking: false };
    }
    const known = latest;
    if (!known.isAsking && Date.now() - known.answeredAt >= ASK_AGAIN_AFTER) {
      known.isAsking = true;
      ask(path, { timeout: 60000 })
        .catch((error) => `How the objects are doing is not known: ${error.message}`)
        .then((answer) => {
          Object.assign(known, { answer, answeredAt: Date.now(), isAsking: false });
          dispatchEvent(new Event("refresh"));
        });
    }
    return known.answer;
  };
}

/** @type {(status: InstanceStatus) => {health: string | null} | string} */
export const liveHealth = polled("health");

/** @type {(status: InstanceStatus) => LiveObject[] | string} */
export const liveObjects = polled("objects");
