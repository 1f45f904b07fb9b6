// Requests to the server. If it asks for a token, the user is asked to sign in, and the request is repeated.

const TOKEN = "vouchline.token";
let signingIn = null;

/** A request that failed. `status` is 0 if the server did not answer. */
export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A number that keeps its JSON text: a 20-digit account must not be shown rounded, nor 1.0 be sent back as 1. */
class ExactNumber extends Number {
  constructor(source) {
    super(source);
    this.toJSON = () => JSON.rawJSON(source);
  }
}

function parseExactly(text) {
  return JSON.parse(text, (_, value, context) => {
    const wouldChange = typeof value === "number" && context && context.source !== String(value);
    return wouldChange ? new ExactNumber(context.source) : value;
  });
}

export const signedIn = () => sessionStorage.getItem(TOKEN) !== null;

export function signOut() {
  sessionStorage.removeItem(TOKEN);
  location.reload();
}

/** Shows the sign-in dialog, and resolves once a token is entered. Concurrent requests share one dialog. */
function signIn() {
  const dialog = document.getElementById("sign-in");
  const input = dialog.querySelector("input");
  signingIn ??= new Promise((resolve) => {
    dialog.querySelector(".bad").hidden = !signedIn();
    dialog.onclose = () => {
      if (signingIn && !dialog.open) dialog.showModal(); // it cannot be dismissed
    };
    dialog.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(TOKEN, input.value.trim());
      input.value = "";
      signingIn = null;
      dialog.close();
      resolve();
    };
    dialog.showModal();
  });
  return signingIn;
}

/** Fetches a path, or throws `Refused`. Paths are relative, so that a proxy may put the console under a prefix. */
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
  return parseExactly(await response.text());
}

/** Posts JSON and returns the result, or null if the server accepted it but has no result yet. */
export async function post(path, body) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await call(path, options);
  return response.status === 202 ? null : parseExactly(await response.text());
}
