import { removeBudget, setBudget } from "./budgets.tsx";
import { dropEvent, retryEvent } from "./events.tsx";
import { dismissList, retryList, withdrawList } from "./lists.tsx";
import { lift, pause } from "./pauses.tsx";
import { attempt } from "./attempt.tsx";
import { abandon, adopt, cancel, dismiss, resend, withdraw } from "./submit.tsx";

/** By the name that a link gives as `action`. */
export const ACTIONS = {
  withdraw,
  cancel,
  adopt,
  resend,
  abandon,
  attempt,
  dismiss,
  withdraw_list: withdrawList,
  retry_list: retryList,
  dismiss_list: dismissList,
  pause,
  lift,
  set_budget: setBudget,
  remove_budget: removeBudget,
  retry_event: retryEvent,
  drop_event: dropEvent,
} as const;

export type ActionName = keyof typeof ACTIONS;
export const ACTION_NAMES = Object.keys(ACTIONS) as ActionName[];
