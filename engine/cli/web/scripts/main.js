// Chooses the view for the address, keeps it up to date, and says when the server is lost.

import { current } from "./address.js";
import { decisionsView } from "./decisions.js";
import { byId, element, show } from "./dom.js";
import { instanceView } from "./instance.js";
import { listView } from "./list.js";
import { Refusal, readSession, session, takeToken } from "./server.js";
import { icon } from "./words.js";

const RECONNECT_AFTER = 1000;

/** Each load has a number, so that an answer for a view which has been left is dropped. */
let latestLoad = 0;
let timer = 0;
let hasSession = false;
let shownPath = /** @type {string | null} */ (null);
let lastAnswerAt = /** @type {Date | null} */ (null);

/** @returns {View} */
function chooseView() {
  const { parts, query } = current();
  const [first, namespace, name, ...rest] = parts;
  if (first === undefined) return listView(query);
  if (first === "decisions") return decisionsView();
  if (first === "instances" && namespace && name) return instanceView({ namespace, name }, rest);
  return {
    title: "Not found",
    refreshAfter: 60000,
    load: () => Promise.reject(new Refusal("there is no such page")),
  };
}

function header() {
  const [section] = current().parts;
  const link = (/** @type {string} */ href, /** @type {string} */ text, /** @type {boolean} */ isCurrent) =>
    element("a", { href, "aria-current": isCurrent && "page" }, text);
  const mode = session.isReadOnly ? "Read-only" : "Read-only: open the address that phaseline ui has printed";
  return [
    element(
      "a.brand",
      { href: "#/" },
      element("img", { src: "icon.svg", alt: "", width: 24, height: 24 }),
      "Phaseline",
    ),
    element(
      "nav",
      { "aria-label": "Views" },
      link("#/", "Instances", section !== "decisions"),
      link("#/decisions", "Approvals", section === "decisions"),
    ),
    session.options.includes("--simulate") && element("span.mode", {}, "Simulated cluster"),
    hasSession && !session.canAct && element("span.mode", {}, mode),
  ];
}

/** @param {unknown} error */
function lostServer(error) {
  const cause = error instanceof Error && error.name === "Error" ? ` (${error.message})` : "";
  const age = lastAnswerAt ? ` What you see is from ${lastAnswerAt.toLocaleTimeString()}.` : "";
  return element(
    "p",
    {},
    icon("warning"),
    `The connection to the server is lost${cause}.${age} Reconnecting…`,
  );
}

/** @param {Refusal} refusal */
function refused(refusal) {
  return element(
    "section.empty",
    {},
    element("h1", {}, "Nothing to show"),
    element("p", {}, refusal.message),
    element("a", { href: "#/" }, "All instances"),
  );
}

async function refresh() {
  clearTimeout(timer);
  const load = ++latestLoad;
  if (takeToken()) hasSession = false;
  const view = chooseView();
  const path = current().parts.join("/");
  let pause = view.refreshAfter;
  try {
    if (!hasSession) await readSession();
    hasSession = true;
    const content = await view
      .load()
      .catch((error) => (error instanceof Refusal ? refused(error) : Promise.reject(error)));
    if (load !== latestLoad) return;
    lastAnswerAt = new Date();
    show(byId("view"), content);
    show(byId("connection"), null);
    document.body.classList.remove("lost");
    // A new view is read from its start, unless the focus is on the tab that has led to it.
    if (shownPath !== null && shownPath !== path && !document.activeElement?.closest(".tabs")) {
      byId("view").focus({ preventScroll: true });
      scrollTo(0, 0);
    }
    shownPath = path;
  } catch (error) {
    if (load !== latestLoad) return;
    // The server that comes back may be another, with another token.
    hasSession = false;
    pause = RECONNECT_AFTER;
    show(byId("connection"), lostServer(error));
    document.body.classList.add("lost");
  }
  document.body.classList.remove("loading");
  document.title = `${view.title} · Phaseline`;
  show(byId("top"), header());
  if (!document.hidden) timer = setTimeout(refresh, pause);
}

addEventListener("hashchange", () => {
  /** @type {HTMLDialogElement} */ (byId("dialog")).close();
  document.body.classList.add("loading");
  refresh();
});
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", refresh);
addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector("details.menu[open]")?.removeAttribute("open");
  const search = document.getElementById("search");
  if (event.key === "/" && search && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    search.focus();
  }
});
show(byId("top"), header());
refresh();
