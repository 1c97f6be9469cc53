import { randomBytes } from "node:crypto";
import type { Context } from "../base/context.ts";
import { isSecret, sha256 } from "../base/crypto.ts";
import { failure, invalid, Refusal, refuse } from "../base/errors.ts";
import { normaliseId } from "../base/ids.ts";
import { LIMITS } from "../base/limits.ts";
import { quotesToken, TOKEN, type Token, type TokenRequest } from "../model/token.ts";
import { Registry } from "../store/registry.ts";
import type { Store } from "../store/store.ts";
import type { Caller } from "../model/permissions.ts";

/** Part of the stored format. A secret has 256 random bits, so a plain hash gives nothing away. */
interface StoredToken extends Token {
  hash: string;
}

/** A token is checked without a commit, so a replica learns of one only by polling. */
const REPLICAS_KNOW_MS = 1000;
const ID_BYTES = 8;
const SECRET_BYTES = 32;

const UNCHECKED = failure(
  "paused",
  "The store was restored from a backup, which may hold tokens that were revoked since. No token " +
    "works until the owner has checked them and sent DELETE /pauses/restored. Nothing was sent.",
);

export interface TokenOptions {
  ownerHasToken: boolean;
  /** Whether the store was restored, and the owner has yet to check it. */
  isUnchecked(): boolean;
}

/** The tokens that the owner has made for others. */
export class Tokens {
  private constructor(
    private readonly context: Context,
    private readonly store: Store,
    private readonly registry: Registry<StoredToken>,
    private readonly options: TokenOptions,
  ) {}

  static async open(context: Context, store: Store, options: TokenOptions): Promise<Tokens> {
    return new Tokens(context, store, await Registry.open(store, "tokens"), options);
  }

  get size(): number {
    return this.registry.size;
  }

  /** Makes a token, which works on every replica once this resolves. Only its hash is kept. */
  async create({ name, role, tenant }: TokenRequest): Promise<{ token: Token; secret: string }> {
    if (!this.options.ownerHasToken) {
      throw refuse(
        "forbidden",
        "Set ONCE_TOKEN first. Without it, a caller that sends no token at all may do everything.",
      );
    }
    if (this.registry.size >= LIMITS.tokens) {
      throw invalid("request", `would make more than ${LIMITS.tokens} tokens. Revoke some first.`);
    }
    if (quotesToken(`${name} ${tenant}`)) {
      throw invalid("request", "holds a token, which would be stored and listed. Leave it out.");
    }
    // The runtime's `random` can be seeded, and so must never make a secret.
    const id = randomBytes(ID_BYTES).toString("hex");
    const secret = `once_${id}_${randomBytes(SECRET_BYTES).toString("hex")}`;
    const createdAt = this.context.runtime.now();
    const token = { id, name, role, tenant: tenant && normaliseId(tenant), createdAt };
    await this.registry.set(id, { ...token, hash: sha256(secret) });
    await this.#untilReplicasKnow();
    return { token, secret };
  }

  /** Oldest first. */
  list(): Token[] {
    return this.registry.entries().map(([, token]) => token)
      .sort((a, b) => a.createdAt - b.createdAt);
  }

  /** Ends a token, which is refused on every replica once this resolves. */
  async revoke(id: string): Promise<Token> {
    const token = this.registry.get(id);
    if (!token) throw refuse("not_found", "No token has this id. GET /tokens lists them.");
    await this.registry.delete(id);
    await this.#untilReplicasKnow();
    return token;
  }

  /** Whose the credential is, if it is a token that has not been revoked. Throws if that is unknown. */
  callerFor(credential: string): Caller | undefined {
    const token = this.registry.get(TOKEN.exec(credential)?.[1] ?? "");
    if (!token || !isSecret(sha256(credential), token.hash)) return undefined;
    if (this.options.isUnchecked()) throw new Refusal(UNCHECKED);
    return token;
  }

  async #untilReplicasKnow(): Promise<void> {
    const { tasks, runtime } = this.context;
    if (this.store.shared) await tasks.sleep(runtime.now() + REPLICAS_KNOW_MS);
  }
}
