// Addresses: of the views, as `#/NAME?...`, and of the server's routes. All are relative, so the
// page works under any prefix.

const FIRST_VIEW = "now";

// A query with its "?", or "" if it is empty. `params` is a URLSearchParams or a plain object, in
// which an array repeats its parameter. Null, undefined and "" are left out.
function queryText(params) {
  const query = new URLSearchParams();
  const given = params instanceof URLSearchParams ? params : Object.entries(params ?? {});
  for (const [name, values] of given) {
    for (const value of [values].flat()) {
      if ((value ?? "") !== "") query.append(name, value);
    }
  }
  const text = query.toString();
  return text && `?${text}`;
}

const addressOf = (view, params) => `#/${view}${queryText(params)}`;
const apiAddress = (path, params) => `${path}${queryText(params)}`;

// The name of the view that the browser's address asks for, and its parameters. An empty parameter
// counts as none.
function currentAddress() {
  const { name, query } = location.hash.match(/^#?\/?(?<name>[^?]*)(?<query>.*)$/).groups;
  const params = new URLSearchParams(queryText(new URLSearchParams(query)));
  return { name: name || FIRST_VIEW, params };
}

// Those of the parameters that have one of these names, as a plain object.
const paramsNamed = (names, params) =>
  Object.fromEntries(names.map((name) => [name, params.get(name)]));

// The parameters of the browser's address, with some changed. Null removes one.
function changedParams(changes) {
  const { params } = currentAddress();
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) params.delete(name);
    else params.set(name, value);
  }
  return params;
}
