// Deno traces `node:http` servers by itself, but not undici. This is loaded only if tracing is on.
import { context, propagation, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import type { Runtime } from "./runtime.ts";

/** The same `http`, with a span for each call that lasts until the head of its answer. */
export function withSpans(http: Runtime["http"]): Runtime["http"] {
  const tracer = trace.getTracer("sume-once");
  return (request) => {
    const { method, origin, path } = request;
    const span = tracer.startSpan(method, {
      kind: SpanKind.CLIENT,
      attributes: { "http.request.method": method, "url.full": origin + path },
    });
    const headers = { ...request.headers };
    propagation.inject(trace.setSpan(context.active(), span), headers);
    const call = http({ ...request, headers });
    call.response.then(
      ({ status }) => {
        span.setAttribute("http.response.status_code", status);
        if (status >= 400) span.setStatus({ code: SpanStatusCode.ERROR });
      },
      () => span.setStatus({ code: SpanStatusCode.ERROR }),
    ).finally(() => span.end());
    return call;
  };
}
