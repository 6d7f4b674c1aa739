// The states that the API puts each unfinished Workload in: exactly one each.

/** Each one's label, its tone, and what it means. */
export const STATES = new Map([
  ["Waiting", ["Waiting", "waiting", "will start in their turn"]],
  ["Admitted", ["Running", "good", "have been admitted"]],
  ["Stuck", ["Stuck", "bad", "cannot start without a change"]],
  ["Held", ["Held", "waiting", "paused by somebody"]],
  ["AwaitingChecks", ["Awaiting checks", "waiting", "have quota, but no leave to run"]],
  ["Stopping", ["Stopping", "waiting", "giving their quota back"]],
  ["Stopped", ["Stopped", "bad", "deactivated, and not starting again"]],
]);

export const stateLabel = (state) => STATES.get(state)?.[0] ?? state;
export const total = (items, amount) => items.reduce((sum, item) => sum + amount(item), 0);

/** A summary's counts by state. A server of the first release gives only counts by reason. */
export function statesOf({ states, reasons = {}, permanentReasons = [], pending, admitted }) {
  if (states) return states;
  const stuck = total(permanentReasons, (reason) => reasons[reason]);
  const all = Math.max(pending.count, total(Object.values(reasons), Number));
  return { Waiting: all - stuck, Stuck: stuck, Admitted: admitted };
}

export const countIn = (summary, state) => statesOf(summary)[state] ?? 0;
export const unfinishedIn = (summary) => total(Object.values(statesOf(summary)), Number);

/** The sums of several summaries' counts. */
export function totalsByState(summaries) {
  const sums = new Map();
  for (const [state, count] of summaries.flatMap((each) => Object.entries(statesOf(each))))
    sums.set(state, (sums.get(state) ?? 0) + count);
  return sums;
}

/** A list's summaries, and one more for the Jobs that have no queue. */
export const withTheRest = (list) => (list.withoutQueue ? [...list, list.withoutQueue] : list);
