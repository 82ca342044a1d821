// Calls the server, and keeps the token that lets this page act.

import { current, withQuery } from "./address.js";

const TOKEN = "phaseline-token";

/** The server has answered, and has said no. Any other error means that it is lost. */
export class Refusal extends Error {}

/** @type {Session} */
export const session = { canAct: false, isReadOnly: true, options: "" };

/** Takes the token out of the address, so that a link can be shared. It tells whether there was one. */
export function takeToken() {
  const token = current().query.get("token");
  if (!token) return false;
  localStorage.setItem(TOKEN, token);
  history.replaceState(null, "", withQuery({ token: "" }));
  return true;
}

/**
 * @template T
 * @param {string} path
 * @param {{body?: object, timeout?: number}} options With a body, it is a POST.
 * @returns {Promise<T>}
 */
export async function ask(path, { body, timeout = 8000 } = {}) {
  const token = localStorage.getItem(TOKEN);
  const response = await fetch(`ui/${path}`, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: body ? JSON.stringify(body) : null,
    // Without this, the page's own policy would have the browser hide the origin, which the server checks.
    referrerPolicy: "same-origin",
    signal: AbortSignal.timeout(timeout),
  });
  if (response.ok) return response.json();
  const reason =
    (await response.json().catch(() => null))?.error ?? `the server has answered with ${response.status}`;
  throw response.status < 500 ? new Refusal(reason) : new Error(reason);
}

export async function readSession() {
  Object.assign(session, await ask("session"));
}
