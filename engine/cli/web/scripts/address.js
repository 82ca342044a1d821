// Each view's address is in the fragment, so the page also works behind a proxy that adds a path.

export function current() {
  const [path = "", query = ""] = location.hash.slice(1).split(/\?(.*)/s);
  return { parts: path.split("/").filter(Boolean), query: new URLSearchParams(query) };
}

/**
 * @param {Id} id
 * @param {(string | number)[]} rest
 */
export function pathOf(id, ...rest) {
  return ["instances", id.namespace, id.name, ...rest].map(encodeURIComponent).join("/");
}

/**
 * @param {Id} id
 * @param {(string | number)[]} rest
 */
export function ofInstance(id, ...rest) {
  return `#/${pathOf(id, ...rest)}`;
}

/** @param {InstanceStatus} status */
export function idOf(status) {
  return { namespace: status.namespace, name: status.instance };
}

/**
 * The present address, with other values in its query. An empty one is left out.
 * @param {Record<string, string>} values
 */
export function withQuery(values) {
  const { parts, query } = current();
  for (const [key, value] of Object.entries(values)) {
    if (value) query.set(key, value);
    else query.delete(key);
  }
  return `#/${parts.join("/")}${query.size > 0 ? `?${query}` : ""}`;
}
