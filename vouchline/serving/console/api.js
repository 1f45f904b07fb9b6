// Calls to the server, with the token where it wants one.

const TOKEN = "vouchline.token";
let signingIn = null;

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A number that JavaScript would respell: a 20-digit account must not be shown rounded, nor 1.0 be ruled as 1. */
class Spelt extends Number {
  constructor(source) {
    super(source);
    this.toJSON = () => JSON.rawJSON(source);
  }
}

const exactly = (_, value, context) =>
  typeof value === "number" && context && context.source !== String(value) ? new Spelt(context.source) : value;

export const signedIn = () => sessionStorage.getItem(TOKEN) !== null;

export function signOut() {
  sessionStorage.removeItem(TOKEN);
  location.reload();
}

function signIn() {
  const dialog = document.getElementById("sign-in");
  const input = dialog.querySelector("input");
  signingIn ??= new Promise((resolve) => {
    dialog.querySelector(".bad").hidden = !signedIn();
    dialog.onclose = () => signingIn && !dialog.open && dialog.showModal();
    dialog.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(TOKEN, input.value.trim());
      [input.value, signingIn] = ["", null];
      dialog.close();
      resolve();
    };
    dialog.showModal();
  });
  return signingIn;
}

/** Paths are relative, so that a proxy may put the console under a prefix. */
export async function call(path, options = {}) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = { ...options.headers, ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Refused(0, "The server does not answer.");
  });
  if (response.status === 401) {
    if (token === sessionStorage.getItem(TOKEN)) await signIn();
    return call(path, options);
  }
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Refused(response.status, typeof detail === "string" ? detail : `The server answered ${response.status}.`);
}

export async function get(path, query) {
  const response = await call(query ? `${path}?${new URLSearchParams(query)}` : path, {
    signal: AbortSignal.timeout(60_000),
  });
  return JSON.parse(await response.text(), exactly);
}

/** Null where the server took it, and has no result yet. */
export async function post(path, body) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await call(path, options);
  return response.status === 202 ? null : JSON.parse(await response.text(), exactly);
}
