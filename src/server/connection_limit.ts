import type { ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { LIMITS } from "../base/limits.ts";
import { freeDescriptors } from "./descriptors.ts";

export interface ConnectionAllowance {
  most: number;
  /** The part of the process's descriptors that the port may use. Sends and the store need the rest. */
  share: number;
}

export const FOR_CALLERS: ConnectionAllowance = { most: LIMITS.connections, share: 1 / 2 };
export const FOR_WEBHOOKS: ConnectionAllowance = { most: LIMITS.webhookConnections, share: 1 / 8 };

/** The limit starts here and doubles when it is reached, for as long as descriptors allow. */
const FIRST_LIMIT = 32;
const RECOUNT_MS = 10_000;
/** This many connections past the limit are kept long enough to be told so. */
const MAX_EXCESS = 32;

/** Keeps a port's connections within a limit. A new one takes the place of the longest idle. */
export class ConnectionLimit {
  #open = new Set<Socket>();
  /** The open ones with no request under way, longest idle first. */
  #idle = new Set<Socket>();
  #excess = new Set<Socket>();
  #limit = FIRST_LIMIT;
  #recountAt = 0;

  constructor(private readonly allowance: ConnectionAllowance) {}

  add(socket: Socket): void {
    socket.once("close", () => this.#forget(socket));
    if (this.#open.size >= this.#limit) this.#raiseLimit();
    if (this.#open.size >= this.#limit) this.#closeFirst(this.#idle);
    if (this.#open.size < this.#limit) {
      this.#open.add(socket);
      this.#idle.add(socket);
    } else if (this.#excess.add(socket).size > MAX_EXCESS) this.#closeFirst(this.#excess);
  }

  /** Whether a request on this socket may be served. If so, it is busy until `response` ends. */
  admit(socket: Socket, response: ServerResponse): boolean {
    if (this.#excess.has(socket)) return false;
    this.#idle.delete(socket);
    response.on("close", () => this.#open.has(socket) && this.#idle.add(socket));
    return true;
  }

  closeIdle(): void {
    for (const socket of [...this.#idle, ...this.#excess]) this.#forget(socket.destroy());
  }

  #raiseLimit(): void {
    const { most, share } = this.allowance;
    const wanted = Math.min(this.#limit * 2, most);
    if (wanted <= this.#limit || performance.now() < this.#recountAt) return;
    const usable = this.#open.size + freeDescriptors(wanted / share - this.#open.size);
    this.#limit = Math.max(this.#limit, Math.floor(usable * share));
    if (this.#limit < wanted) this.#recountAt = performance.now() + RECOUNT_MS;
  }

  #closeFirst([socket]: Set<Socket>): void {
    if (socket) this.#forget(socket.destroy());
  }

  #forget(socket: Socket): void {
    for (const set of [this.#open, this.#idle, this.#excess]) set.delete(socket);
  }
}
