// All instances, those that need a person first. The server searches, sorts and pages.

import { ofInstance, withQuery } from "./address.js";
import { element, table, valueOf } from "./dom.js";
import { ask } from "./server.js";
import { badge, count, icon, relative } from "./words.js";

/** @type {[string, string, import("./words.js").Tone | null][]} */
const FILTERS = [
  ["", "All", null],
  ["needs-a-person", "Needs a person", "waiting"],
  ["failed", "Failed", "bad"],
  ["in-progress", "In progress", "busy"],
  ["converged", "Converged", "good"],
];

/**
 * @param {URLSearchParams} query
 * @returns {View}
 */
export function listView(query) {
  return {
    title: "Instances",
    refreshAfter: 2000,
    async load() {
      /** @type {List} */
      const list = await ask(`instances?${query}`, { timeout: 30000 });
      return [
        element("h1", {}, "Instances"),
        list.unreadable > 0 &&
          element(
            "p.warning-line",
            {},
            icon("bad"),
            `The stored state of ${count(list.unreadable, "instance")} cannot be read, and is not shown.`,
          ),
        filters(list, query),
        fields(list, query),
        results(list),
        pages(list),
      ];
    },
  };
}

/**
 * @param {List} list
 * @param {URLSearchParams} query
 */
function filters(list, query) {
  const links = FILTERS.map(([show, label, tone]) =>
    element(
      "a",
      { href: withQuery({ show, page: "" }), "aria-current": show === (query.get("show") ?? "") && "true" },
      element("strong", {}, (list.counts[show] ?? list.all).toLocaleString()),
      element("span", {}, tone && icon(tone), label),
    ),
  );
  return element("nav.filters", { "aria-label": "Filter by state" }, links);
}

/**
 * @param {List} list
 * @param {URLSearchParams} query
 */
function fields(list, query) {
  const chosen = query.get("namespace") ?? "";
  const search = (/** @type {Event} */ event) => {
    // Back should not have to undo each letter.
    history.replaceState(null, "", withQuery({ search: valueOf(event), page: "" }));
    dispatchEvent(new Event("refresh"));
  };
  const choose = (/** @type {Event} */ event) => {
    location.hash = withQuery({ namespace: valueOf(event), page: "" });
  };
  const options = [...new Set(["", ...list.namespaces, chosen])].map((name) =>
    element("option", { value: name, selected: name === chosen }, name || "All namespaces"),
  );
  return element(
    "search.fields",
    {},
    element("input", {
      id: "search",
      type: "search",
      value: query.get("search") ?? "",
      placeholder: "Search by name, package or version  ( / )",
      "aria-label": "Search",
      oninput: search,
    }),
    element("select", { "aria-label": "Namespace", onchange: choose }, options),
  );
}

/** @param {List} list */
function results(list) {
  if (list.total === 0) {
    return element(
      "section.empty",
      {},
      element(
        "p",
        {},
        "There are no instances yet. They appear here once ",
        element("code", {}, "phaseline install"),
        " has recorded them.",
      ),
    );
  }
  if (list.found === 0) {
    return element(
      "section.empty",
      {},
      element("p", {}, "No instance matches."),
      element("a", { href: "#/" }, "Show all"),
    );
  }
  return table(
    "Instances",
    ["Instance", "State", "Needs", "Package", "Latest run", "Next"],
    list.items.map(row),
  );
}

/** @param {Row} row */
function row(row) {
  const cells = [
    [
      element("a.name", { href: ofInstance(row) }, row.name),
      element("small", {}, row.namespace, row.parent && ` · child of ${row.parent}`),
    ],
    badge(row.state),
    [
      row.needs.filter((need) => need !== "failed").map(badge),
      row.detail && element("small.clamped", {}, row.detail),
    ],
    [row.operator, element("small", {}, row.version)],
    row.run && [row.run.plan, element("small", {}, relative(row.run.updatedAt))],
    row.waitsForWindow
      ? "Waits for a window"
      : row.nextSlot && [row.nextSlot[1], element("small", {}, relative(row.nextSlot[0]))],
  ];
  return { key: `${row.namespace}/${row.name}`, cells };
}

/** @param {List} list */
function pages({ page, pages, found }) {
  const link = (/** @type {number} */ to, /** @type {string} */ text) =>
    element(
      "a.button",
      to >= 0 && to < pages
        ? { href: withQuery({ page: to > 0 ? String(to) : "" }) }
        : { "aria-disabled": "true" },
      text,
    );
  const summary = element(
    "span",
    {},
    count(found, "instance"),
    pages > 1 && `, page ${page + 1} of ${pages}`,
  );
  return (
    found > 0 &&
    element(
      "nav.pages",
      { "aria-label": "Pages" },
      summary,
      pages > 1 && [link(page - 1, "Previous"), link(page + 1, "Next")],
    )
  );
}
