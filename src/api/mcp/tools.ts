import { budgetTool, modelsTool } from "./account_tools.ts";
import { generateTool } from "./generate.ts";
import { jobTools } from "./job_tools.ts";
import type { Tool } from "./tool.ts";

/** What a model is told once, about all of the tools. */
export const INSTRUCTIONS =
  "These tools order media from Sume, which charges real money for each " +
  "job. Find a model with `models`, order with `generate`, then call `jobs_wait` until the job has " +
  "ended. Jobs can take many minutes, and a running job is never an error. If a call is lost or " +
  "times out, repeat it with exactly the same arguments, which is free. A reworded prompt is a new " +
  "job and a new bill.";

export function allTools(): Tool[] {
  return [
    generateTool(),
    ...jobTools(),
    modelsTool(),
    budgetTool(),
  ];
}
