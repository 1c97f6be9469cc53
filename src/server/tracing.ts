// This is loaded only if tracing is on. Deno exports the spans.
import {
  context,
  propagation,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import type { Handler } from "../api/app.ts";
import type { Runtime } from "../base/runtime.ts";

/**
 * The same handler, run inside its request's span. Deno's `node:http` makes that span and keeps it
 * on the response, but does not make it the active one.
 */
export function inRequestSpan(handler: Handler): Handler {
  return (request, bindings) => {
    const { outgoing = {} } = (bindings ?? {}) as { outgoing?: Record<symbol, Span> };
    const key = Object.getOwnPropertySymbols(outgoing).find((k) => k.description === "kOtelSpan");
    const active = key ? trace.setSpan(context.active(), outgoing[key]) : context.active();
    return context.with(active, () => handler(request, bindings));
  };
}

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
