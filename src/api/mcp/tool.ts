import type { ToolAnnotations } from "@modelcontextprotocol/server";
import type * as v from "valibot";
import type { CallerApp } from "../../app.ts";
import type { Permission } from "../../model/permissions.ts";
import type { Fields } from "../schemas.ts";

/** What the request around a call says. The model has no say in any of it. */
export interface Session {
  app: CallerApp;
  /** The most that one job may cost, whatever the model allows. */
  maxSpendMicros: number;
  /** Aborts if the client hangs up. */
  signal: AbortSignal;
}

/** A call whose caller has the permission, and whose arguments have passed their schema. */
export interface ToolCall<Args = unknown> extends Session {
  args: Args;
  /** The arguments as the client wrote them. */
  argsText: string;
}

export interface Tool<
  Input extends Fields = Fields,
  Output extends v.GenericSchema = v.GenericSchema,
> {
  name: string;
  title: string;
  /** Written for a model, which has nothing else to go by. */
  description: string;
  needs: Permission;
  annotations: ToolAnnotations;
  input: Input;
  output: Output;
  /** Calls the app and renders what it gives. A `Refusal` becomes an error result. */
  run(call: ToolCall<v.InferOutput<Input>>): Promise<v.InferOutput<Output>>;
}

/** Declares a tool, and gives `run` the types of its schemas. */
export function tool<Input extends Fields, Output extends v.GenericSchema>(
  declared: Tool<Input, Output>,
): Tool {
  return declared;
}

/** How long a tool that is not a wait may take. Some clients give up on a call after 30 s. */
export const ANSWER_WITHIN_MS = 24_000;
