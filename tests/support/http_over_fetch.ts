import { type HttpCall, type HttpRequest, NotSent } from "../../src/base/http.ts";

/** Its body is bytes, unless the sidecar streams an upload. */
export type FetchInit = RequestInit & {
  method: string;
  headers: Record<string, string>;
  signal: AbortSignal;
};

/** What a fetch-like function throws where no connection could be made. */
export const refusedConnection = () =>
  new NotSent("connect ECONNREFUSED", { cause: new Error("connect ECONNREFUSED") });

/**
 * A `Runtime.http` whose calls go to a fetch-like function, which must obey `init.signal`. A call
 * first waits for the promise that `connect` returns, if it returns one.
 */
export function httpOverFetch(
  fetch: (url: string, init: FetchInit) => Response | Promise<Response>,
  connect?: () => Promise<void> | null,
): (request: HttpRequest) => HttpCall {
  return ({ origin, path, method, headers, body, mayLeave }) => {
    const controller = new AbortController();
    const respond = async () => {
      const connecting = connect?.();
      if (connecting) await connecting;
      if (mayLeave?.() === false) throw new NotSent("held back");
      const response = await fetch(origin + path, {
        method,
        headers,
        body: (!body || body instanceof Uint8Array ? body : ReadableStream.from(body)) as BodyInit,
        signal: controller.signal,
      });
      return {
        status: response.status,
        headers: response.headers,
        body: response.body ?? ReadableStream.from([]),
      };
    };
    return { response: respond(), abort: (reason) => controller.abort(reason) };
  };
}
