// The one path that every action takes: ask, check that nothing has grown since, act, and report.
import type { Context } from "hono";
import { withBody } from "../api/body.ts";
import type { Guarded } from "../api/route.ts";
import type { CallerApp } from "../app.ts";
import { sha256 } from "../base/crypto.ts";
import { Refusal } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { toText } from "../base/text.ts";
import { type Done, hasGrown, isDone, type Offer } from "./actions/action.ts";
import { ACTION_NAMES, ACTIONS } from "./actions/all.ts";
import { redirectWithNotice } from "./notice.ts";
import { Confirm, type ConfirmProps } from "./pages/confirm.tsx";
import { type Fields, oneOf, readFields, refuseUnknown } from "./query.ts";
import { show } from "./view.tsx";

/** The action's result, or its form once more. */
type Answer = Done | Omit<ConfirmProps, "action">;

/** Room for a body that can be edited, with every byte percent-encoded and every line end doubled. */
const FORM_BYTES = 7 * LIMITS.smallBodyBytes;
/** The same form this soon after it was done is the second half of a double click. */
const DOUBLE_CLICK_MS = 2000;

export class Forms {
  /** By a hash of the form, so that a second click shares the first one's answer. */
  #underWay = new Map<string, Promise<Answer>>();
  #lastDone: { hash: string; done: Done; at: number } | undefined;

  async ask(c: Context<Guarded>): Promise<Response> {
    const offer = await this.#offer(c.env.app, new URL(c.req.url).search);
    return this.#respond(c, isDone(offer) ? offer : { offer });
  }

  async act(c: Context<Guarded>): Promise<Response> {
    const { search } = new URL(c.req.url);
    const form = await withBody(c.env.app, c.req.raw, FORM_BYTES, (b) => toText(b) ?? "");
    return this.#respond(c, await this.#once(c.env.app, search, form));
  }

  async #once(app: CallerApp, search: string, form: string): Promise<Answer> {
    const { runtime } = app;
    const hash = sha256(`${search} `, form);
    const last = this.#lastDone;
    if (last?.hash === hash && runtime.now() < last.at + DOUBLE_CLICK_MS) return last.done;
    const shared = this.#underWay.get(hash);
    if (shared) return await shared;
    const running = this.#run(app, search, readFields(form));
    this.#underWay.set(hash, running);
    try {
      const answer = await running;
      if (isDone(answer)) this.#lastDone = { hash, done: answer, at: runtime.now() };
      return answer;
    } finally {
      this.#underWay.delete(hash);
    }
  }

  async #run(app: CallerApp, search: string, form: Fields): Promise<Answer> {
    const offer = await this.#offer(app, search, form);
    if (isDone(offer)) return offer;
    if (offer.stake && hasGrown(offer.stake, form)) return { offer, asksAgain: true };
    try {
      return await offer.run();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      // Someone else may have done the same thing first.
      const now = await this.#offer(app, search, form);
      return isDone(now) ? now : { offer: now, mistake: error.failure };
    }
  }

  #offer(app: CallerApp, search: string, form?: Fields): Promise<Offer | Done> | Offer | Done {
    const query = readFields(search);
    refuseUnknown(query, ["action", "key", "attempt", "scope", "kind", "id"]);
    return ACTIONS[oneOf(query, "action", ACTION_NAMES)](app, query, form);
  }

  #respond(c: Context<Guarded>, answer: Answer): Response | Promise<Response> {
    if (isDone(answer)) return redirectWithNotice(c, answer.next, answer.notice);
    const { pathname, search } = new URL(c.req.url);
    const status = answer.mistake?.status ?? (answer.asksAgain ? 409 : 200);
    return show(c, <Confirm {...answer} action={pathname + search} />, status);
  }
}
