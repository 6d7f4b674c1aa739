// Any number of queues on one page: trouble first, then the busiest, with the idle ones folded.

import { h } from "../dom.js";
import { jobsLink, queueLink, subjectAnchor } from "../links.js";
import { redraw } from "../live.js";
import { countIn, unfinishedIn } from "../states.js";
import { counted, holderName, number, reasonLabel, sentence } from "../words.js";
import { card } from "./layout.js";
import { quotaLegend } from "./quota.js";
import { cohortAt, queueBadges, queueTree, stateBadges } from "./tree.js";

// Up to this many are all shown, as they are.
const FEW = 8;
const FIRST = { troubled: 5, busy: 10, idle: 30 };
const MORE = 50;

const isTroubled = (summary) =>
  !summary.active || countIn(summary, "Stuck") > 0 || Boolean(summary.heldBy);
const isIdle = (summary) =>
  summary.active && !unfinishedIn(summary) && !summary.quotas?.some(({ lent }) => lent !== "0");
// By order of magnitude, so that rows do not change places with every Job.
const depth = (summary) => String(summary.pending.count || "").length;

export class QueueList {
  #kind;
  #namespace;
  #filter = "";
  #room = { ...FIRST };
  #unfolded = new Set();

  /** The kind is ClusterQueue, or with a namespace, LocalQueue. */
  constructor(namespace) {
    this.#kind = namespace ? "LocalQueue" : "ClusterQueue";
    this.#namespace = namespace;
  }

  trouble(summaries) {
    const stuck = (summary) => Math.sign(countIn(summary, "Stuck"));
    const troubled = this.#matching(summaries)
      .filter(isTroubled)
      .sort((a, b) => a.active - b.active || stuck(b) - stuck(a));
    const { withoutQueue } = summaries;
    const isLost = withoutQueue && countIn(withoutQueue, "Stuck") > 0;
    if (!troubled.length && !isLost) return undefined;
    const rows = troubled.slice(0, this.#room.troubled).map(troubleRow);
    return card(
      "Needs attention",
      troubled.length > 0 && h("span.quiet", counted(troubled.length, "queue")),
      h("ul.trouble", isLost && this.#withoutQueue(withoutQueue), rows),
      this.#more("troubled", troubled),
    );
  }

  draw(summaries) {
    const matching = this.#matching(summaries);
    const isFolded = (each) =>
      matching.length > FEW && isIdle(each) && !this.#unfolded.has(cohortAt(each, 0));
    const busy = matching
      .filter((each) => !isFolded(each))
      .sort((a, b) => isIdle(b) - isIdle(a) || depth(b) - depth(a));
    const { withoutQueue } = summaries;
    const oninput = ({ target }) => {
      this.#filter = target.value.trim().toLowerCase();
      redraw();
    };
    const label = "Filter by queue or cohort";
    const filter = h("input", { type: "search", placeholder: label, "aria-label": label, oninput });
    return card(
      `${this.#kind}s`,
      h("div.tools", summaries.length > FEW && filter, quotaLegend(Boolean(this.#namespace))),
      busy.length > 0 && queueTree(busy.slice(0, this.#room.busy), summaries),
      !matching.length && h("p.quiet", "No queue or cohort has such a name."),
      this.#more("busy", busy),
      this.#folded(matching.filter(isFolded)),
      withoutQueue &&
        !countIn(withoutQueue, "Stuck") &&
        h("ul.trouble", this.#withoutQueue(withoutQueue)),
    );
  }

  #matching(summaries) {
    const has = (name) => name.includes(this.#filter);
    return summaries.filter((each) => has(each.metadata.name) || each.cohortPath?.some(has));
  }

  #more(part, items) {
    const rest = items.length - this.#room[part];
    const onclick = () => {
      this.#room[part] += MORE;
      redraw();
    };
    const label = `Show ${rest > MORE ? `${MORE} of the other` : "the other"} ${number(rest)}`;
    return rest > 0 && h("button.minor.more.step", { key: part, type: "button", onclick }, label);
  }

  #folded(idle) {
    const cohorts = [...Map.groupBy(idle, (each) => cohortAt(each, 0))];
    const unfold = ([name, members]) => {
      const onclick = () => {
        this.#unfolded.add(name);
        this.#room.busy += Math.min(members.length, MORE);
        redraw();
      };
      const text = `${name || "in no cohort"} · ${number(members.length)}`;
      return h("button.minor.step", { key: name, type: "button", onclick }, text);
    };
    return (
      idle.length > 0 &&
      h(
        "div.idle",
        h("span.quiet", counted(idle.length, "idle queue")),
        cohorts.slice(0, this.#room.idle).map(unfold),
        this.#more("idle", cohorts),
      )
    );
  }

  #withoutQueue(totals) {
    const href = jobsLink({ namespace: this.#namespace, withoutQueue: this.#kind });
    const name = h("a.step", { href }, `Jobs with no ${this.#kind}`);
    return h(
      "li",
      { key: "/" },
      h("div.title", name, stateBadges(totals, [])),
      h("p.quiet", "Their queue does not exist, or they name none and only a limit applies."),
    );
  }
}

function troubleRow(summary) {
  const { metadata, message, head, heldBy = [], reasons = {} } = summary;
  const holds = heldBy.map((hold) =>
    sentence(`${holderName(hold)} holds ${counted(hold.count, "Job")}`),
  );
  const isHeadStuck = head && summary.permanentReasons?.includes(head.reason);
  const stuck = summary.permanentReasons?.map(
    (each) => `${reasonLabel(each)}: ${number(reasons[each])}.`,
  );
  const first = isHeadStuck ? [subjectAnchor(head), `: ${head.message}`] : stuck?.join(" ");
  return h(
    "li",
    { key: metadata.name },
    h(
      "div.title",
      h("a.step", { href: queueLink(metadata) }, metadata.name),
      queueBadges(summary),
      stateBadges(summary),
    ),
    h("p.quiet", message ? sentence(message) : [first, " ", holds.join(" ")]),
  );
}
