import type { Call } from "../call.ts";
import type { Reply } from "../reply.ts";
import type { Workspace } from "../workspace.ts";

/** Answers a request that costs nothing. */
export type Route = (workspace: Workspace, call: Call, now: number) => Reply;

/** Routes by a pattern for their method and path. */
export type Routes = Record<string, Route>;
