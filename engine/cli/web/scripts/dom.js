// Makes elements, and brings the page up to date with them. Text only ever becomes a text node, never markup.

const HANDLERS = /** @type {const} */ (["onclick", "oninput", "onchange"]);

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => void)>} Attributes */

/**
 * @param {string} tag With classes, as in `p.note.small`.
 * @param {Attributes} attributes
 * @param {Content[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const [name = "div", ...classes] = tag.split(".");
  const isDrawn = ["svg", "path", "rect"].includes(name);
  const made = isDrawn
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  if (classes.length > 0) made.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(made, { [key]: value });
    else if (value === true) made.setAttribute(key, "");
    else if (value !== false && value != null) made.setAttribute(key, String(value));
  }
  made.append(...nodes(children));
  return made;
}

/**
 * @param {Content} content
 * @returns {Node[]}
 */
function nodes(content) {
  if (Array.isArray(content)) return content.flatMap(nodes);
  if (content === false || content == null || content === "") return [];
  return [content instanceof Node ? content : document.createTextNode(String(content))];
}

/**
 * Changes only what differs, so that the focus, a selection and the scroll position outlast an update.
 * @param {Element} parent
 * @param {Content} content
 */
export function show(parent, content) {
  const wanted = nodes(content);
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...parent.childNodes]) {
    if (keyOf(old) !== null && !keys.has(keyOf(old))) old.remove();
  }
  wanted.forEach((fresh, place) => {
    const old = parent.childNodes[place];
    if (old?.nodeName === fresh.nodeName && keyOf(old) === keyOf(fresh)) update(old, fresh);
    else parent.insertBefore(fresh, old ?? null);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * An element with a key never turns into another, so a button cannot change its meaning under the focus.
 * @param {Node} node
 */
function keyOf(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && name !== "open") old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) {
    for (const handler of HANDLERS) Object.assign(old, { [handler]: fresh[handler] });
  }
  const isField = fresh instanceof HTMLInputElement || fresh instanceof HTMLSelectElement;
  const value = isField ? fresh.value : null;
  show(old, [...fresh.childNodes]);
  if (value !== null && old !== document.activeElement) Object.assign(old, { value });
}

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no element ${id}`);
  return found;
}

/** @param {Event} event */
export function valueOf(event) {
  return /** @type {HTMLInputElement} */ (event.target).value;
}

/**
 * On a narrow screen, each cell is shown with its heading.
 * @param {string} label
 * @param {string[]} headings
 * @param {{key: string | number, cells: Content[]}[]} rows
 */
export function table(label, headings, rows) {
  const cell = (/** @type {Content} */ content, /** @type {number} */ column) =>
    element(
      "td",
      { "data-heading": headings[column] },
      nodes(content).length > 0 && element("div", {}, content),
    );
  return element(
    "table",
    { "aria-label": label },
    element(
      "thead",
      {},
      element(
        "tr",
        {},
        headings.map((heading) => element("th", { scope: "col" }, heading)),
      ),
    ),
    element(
      "tbody",
      {},
      rows.map((row) => element("tr", { "data-key": row.key }, row.cells.map(cell))),
    ),
  );
}
