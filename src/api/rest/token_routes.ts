import * as v from "valibot";
import { TOKEN_ROLES } from "../../model/permissions.ts";
import type { Token } from "../../model/token.ts";
import { LIMITS } from "../../base/limits.ts";
import { isoTime } from "../../base/text.ts";
import { Time } from "../answers.ts";
import { type Route, route } from "../route.ts";
import { about, fields, named, Text } from "../schemas.ts";

function label(maxChars: number): v.GenericSchema<string> {
  return v.pipe(
    Text,
    v.maxLength(maxChars, `must be at most ${maxChars} characters`),
    v.regex(/\S/, "must not be empty or blank"),
    v.check((text) => text.isWellFormed(), "holds half of a surrogate pair"),
  );
}

const Role = v.picklist(TOKEN_ROLES, `must be ${TOKEN_ROLES.join(" or ")}`);

const TokenRequest = named(
  "TokenRequest",
  fields({
    name: about(label(LIMITS.keyChars), "What the token is for. It need not be unique."),
    role: about(Role, "`read` changes nothing. `submit` also submits, withdraws and cancels."),
    tenant: about(
      v.nullish(label(LIMITS.idChars)),
      "The token acts as this tenant, and sees nothing of another's.",
    ),
  }),
);

export type TokenView = v.InferOutput<typeof TokenView>;
const TokenView = named(
  "Token",
  v.object({
    id: v.string(),
    name: v.string(),
    role: Role,
    tenant: v.nullable(v.string()),
    created_at: Time,
  }),
);

export type NewToken = v.InferOutput<typeof NewToken>;
const NewToken = named(
  "NewToken",
  v.object({
    ...TokenView.entries,
    token: about(v.string(), "The secret. It is shown only this once."),
  }),
);

export type TokenList = v.InferOutput<typeof TokenList>;
const TokenList = named("Tokens", v.object({ tokens: v.array(TokenView) }));

export function tokenRoutes(): Route[] {
  return [
    route({
      method: "POST",
      path: "/tokens",
      id: "createToken",
      summary: "Make a token with fewer rights than ONCE_TOKEN",
      needs: "manage",
      body: TokenRequest,
      example: { name: "Acme's agent", role: "submit", tenant: "acme" },
      answer: NewToken,
      statuses: { 201: "The token, with its secret." },
      async handle({ app, body }) {
        const { token, secret } = await app.controls.createToken({
          ...body,
          tenant: body.tenant ?? undefined,
        });
        const answer: NewToken = { ...tokenView(token), token: secret };
        return Response.json(answer, { status: 201, headers: { "cache-control": "no-store" } });
      },
    }),
    route({
      method: "GET",
      path: "/tokens",
      id: "listTokens",
      summary: "List the tokens, without their secrets",
      needs: "manage",
      answer: TokenList,
      handle: ({ app }) => ({ tokens: app.controls.tokens().map(tokenView) }),
    }),
    route({
      method: "DELETE",
      path: "/tokens/:id",
      id: "revokeToken",
      summary: "Revoke a token",
      description: "By the time of the answer, every replica that reaches the store refuses it.",
      needs: "manage",
      params: fields({ id: about(Text, "The token's id, not its secret.") }),
      answer: TokenView,
      handle: async ({ app, params }) => tokenView(await app.controls.revokeToken(params.id)),
    }),
  ];
}

function tokenView({ id, name, role, tenant, createdAt }: Token): TokenView {
  return { id, name, role, tenant: tenant ?? null, created_at: isoTime(createdAt) };
}
