// Requests to the server. All are short, so a browser's six connections serve any number of tabs.

const TOKEN_KEY = "afss-token";
const READ_MS = 10_000;
const CHANGE_MS = 90_000;

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;
export const setToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);
export const path = (...parts) => ["api", ...parts].map(encodeURIComponent).join("/");

export async function request(url, method = "GET", body = undefined) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`;
  const signal = AbortSignal.timeout(method === "GET" ? READ_MS : CHANGE_MS);
  const reply = await fetch(url, { method, headers, signal, body: JSON.stringify(body) });
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({}));
  throw new Refusal(reply.status, problem.detail ?? `the server answered ${reply.status}`);
}

export async function get(url, query = []) {
  return (await request(`${url}?${new URLSearchParams(query)}`)).json();
}

/** Run `task` again and again, one at a time, and not while the tab is hidden. */
export async function poll(task, milliseconds) {
  for (;;) {
    const pause = new Promise((resolve) => setTimeout(resolve, milliseconds));
    // The status poll tells the user of a lost server.
    if (!document.hidden) await task().catch(console.debug);
    await pause;
  }
}
