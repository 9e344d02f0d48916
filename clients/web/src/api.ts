// Calls to the gateway.

/** `status` is 0 when the server could not be reached. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }

  /** Asking again would not help. */
  get isFinal(): boolean {
    return this.status >= 400 && this.status < 500 && this.status !== 401;
  }
}

export const access = new EventTarget();

/** Takes the token out of the address. It is kept for this tab alone, so each tab can be another reader's. */
export async function logIn(): Promise<void> {
  const given = new URLSearchParams(location.hash.slice(1));
  const [code, token] = [given.get("code"), given.get("token")];
  if (code || token) {
    history.replaceState(null, "", "/");
    sessionStorage.setItem("token", token || (await post<{ token: string }>("login", { code })).token);
  }
}

export async function request(path: string, body?: object, signal?: AbortSignal): Promise<Response> {
  const headers = { Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem("token") ?? "")}` };
  const sent = body && {
    method: "POST",
    body: JSON.stringify(body),
    headers: { ...headers, "Content-Type": "application/json" },
  };
  const response = await fetch(`/api/${path}`, { headers, signal, ...sent }).catch(() => {
    throw new Refusal(0, "The server cannot be reached. Check that histoloop is still running.");
  });
  if (response.ok) return response;
  if (response.status === 401) access.dispatchEvent(new Event("denied"));
  const reply = await response.json().catch(() => ({}));
  throw new Refusal(response.status, reply.error ?? `The server answered with status ${response.status}.`);
}

export const get = async <Reply>(path: string): Promise<Reply> => (await request(path)).json();
export const post = async <Reply>(path: string, body: object): Promise<Reply> => (await request(path, body)).json();
