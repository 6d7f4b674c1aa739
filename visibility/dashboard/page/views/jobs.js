// The Jobs that a total counts, or the user's own.

import { describeUser } from "../api.js";
import { whereAllowed } from "../cluster.js";
import { JobList, readJobs } from "../parts/job-list.js";
import { heading, notice } from "../parts/layout.js";
import { stateLabel } from "../states.js";
import { trailTo } from "./trail.js";

const NARROWED_BY = ["state", "localQueue", "clusterQueue", "withoutQueue"];

export class JobsView {
  title = "Jobs";
  #namespace;
  #scope;
  #isMine;
  #list;

  constructor(namespace) {
    this.#namespace = namespace;
  }

  get shows() {
    return [this.#list.live];
  }

  navigate(query) {
    this.#list?.close();
    const scope = Object.fromEntries(NARROWED_BY.map((name) => [name, query.get(name)]));
    [this.#scope, this.#isMine] = [scope, query.has("mine")];
    const which = this.#isMine ? "My Jobs" : "Jobs";
    this.title = scope.state ? `${which}: ${stateLabel(scope.state).toLowerCase()}` : which;
    let user;
    this.#list = new JobList(async (paging) => {
      if (this.#isMine) user ??= await describeUser();
      const read = (namespace) => readJobs({ ...scope, namespace, submitter: user?.name }, paging);
      return this.#isMine && !this.#namespace ? whereAllowed(read) : read(this.#namespace);
    });
  }

  close() {
    this.#list.close();
  }

  draw() {
    const { localQueue, clusterQueue, withoutQueue } = this.#scope;
    const namespace = this.#list.live.value?.namespace ?? this.#namespace;
    const where = [
      namespace ? `In namespace ${namespace}` : "In any namespace",
      localQueue && `in LocalQueue ${localQueue}`,
      clusterQueue && `in ClusterQueue ${clusterQueue}`,
      withoutQueue && `with no ${withoutQueue}`,
    ];
    const hint =
      this.#isMine && "Beside Kueue, a Job is yours only if the settings say how to tell.";
    return [
      heading(trailTo(this.#namespace), this.title),
      this.#list.card(
        where.filter(Boolean).join(", "),
        notice("empty", "There are none now", hint),
      ),
    ];
  }
}
