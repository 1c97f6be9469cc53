import { jobOf, type Submit } from "../submits/submit.ts";
import { isDead } from "../sume/answer.ts";

/** Whether a submit was charged, in a person's words. */
export interface Charge {
  answer: "yes" | "no" | "maybe";
  headline: string;
  detail: string;
}

const ABANDONED = "It was abandoned after a send that got no clear answer. No job was found.";

/** An earlier attempt's job counts too, since a forced attempt leaves it standing. */
export function chargeOf(submit: Submit): Charge {
  const live = liveCharge(submit);
  const standing = submit.earlier.filter(({ state, job }) =>
    state === "accepted" && !(job && isDead(job.status))
  );
  if (standing.length === 0) {
    const abandoned = submit.earlier.find(({ abandoned, job }) => abandoned && !job);
    if (!abandoned || live.answer !== "no") return live;
    const detail =
      `Attempt ${abandoned.attempt}: ${ABANDONED} Attempt ${submit.attempt}: ${live.detail}`;
    return { answer: "maybe", headline: "There may be a job", detail };
  }
  const others = standing.map(({ attempt, job }) =>
    `Attempt ${attempt} has ${job ? `job ${job.id}` : "a job"}.`
  );
  return {
    answer: "yes",
    headline: live.answer === "yes"
      ? `Charged: ${standing.length + 1} jobs`
      : "Charged for an earlier attempt",
    detail: `${others.join(" ")} Attempt ${submit.attempt}: ${live.detail}`,
  };
}

function liveCharge(submit: Submit): Charge {
  const job = jobOf(submit);
  if (job && isDead(job.status)) {
    const end = job.status === "failed" ? "failed" : "was canceled";
    const refund = job.status === "failed"
      ? "Sume refunds the hold of a failed job."
      : "Sume's billing shows what became of its hold.";
    return {
      answer: job.status === "failed" ? "no" : "maybe",
      headline: `The job ${end}`,
      detail: `Sume created job ${job.id}, which ${end}. ${refund}`,
    };
  }
  if (submit.state === "accepted") {
    return {
      answer: "yes",
      headline: "Charged: there is a job",
      detail: job
        ? `Sume has job ${job.id}, last seen ${job.status}.`
        : "Sume accepted the request, and its receipt names no job id.",
    };
  }
  const maybe = (detail: string): Charge => ({
    answer: "maybe",
    headline: "There may be a job",
    detail,
  });
  if (submit.state === "in_doubt") {
    return maybe("A send is under way or its answer was lost. The sidecar is finding out.");
  }
  if (submit.state === "parked") {
    return maybe("A send got no clear answer, and sending has stopped. Look for the key at Sume.");
  }
  if (submit.keyOwner) {
    const { jobId } = submit.keyOwner;
    return maybe(`Sume says that ${jobId ? `job ${jobId}` : "another job"} holds this key.`);
  }
  if (submit.abandoned) return maybe(ABANDONED);
  return {
    answer: "no",
    headline: submit.state === "queued" ? "Not charged yet: no job" : "Not charged: no job",
    detail: {
      queued: "It is waiting to be sent, and Sume has created nothing.",
      rejected: "Sume refused the request, and created nothing.",
      withdrawn: "It was withdrawn while Sume had created nothing.",
    }[submit.state],
  };
}
