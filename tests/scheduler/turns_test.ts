import * as fc from "fast-check";
import { chooseNext, type Queue, type QueueHold, Turns } from "../../src/send/turns.ts";
import { assert } from "../support/assert.ts";

const NOW = 1000;
const CLEAR = () => null;

/** A queue from a name such as "acme/spring/video". */
function queue(name: string, place = 0): Queue & { name: string } {
  const [tenant, batch = "", model = ""] = name.split("/");
  return { name, tenant, batch, model, place };
}

function turnsOf(...queues: ReturnType<typeof queue>[]) {
  const turns = new Turns<ReturnType<typeof queue>>();
  for (const each of queues) turns.add(each);
  return turns;
}

/** Gives `count` turns to queues that never run out, and returns their names. */
function serve(turns: ReturnType<typeof turnsOf>, count: number): string[] {
  return Array.from({ length: count }, () => {
    const choice = chooseNext(turns, CLEAR, NOW);
    assert(choice.kind === "send");
    turns.served(choice.queue);
    return choice.queue.name;
  });
}

Deno.test("tenants take equal turns, and a tenant's batches share its own", () => {
  const turns = turnsOf(queue("a/x"), queue("a/y"), queue("a"), queue("b"));
  assert.deepEqual(serve(turns, 8), ["a/x", "b", "a/y", "b", "a", "b", "a/x", "b"]);
});

Deno.test("within a batch the oldest goes first, whatever its model", () => {
  assert.deepEqual(serve(turnsOf(queue("a/x/late", 9), queue("a/x/early", 3)), 1), ["a/x/early"]);
});

Deno.test("three new tenants go first, and a fourth before the one that has just had a turn", () => {
  const turns = turnsOf(queue("a"), queue("b"));
  serve(turns, 3);
  for (const name of ["n1", "n2", "n3", "n4"]) turns.add(queue(name));
  assert(turns.isNewcomerNext);
  assert.deepEqual(serve(turns, 3), ["n1", "n2", "n3"]);
  assert(!turns.isNewcomerNext);
  assert.deepEqual(serve(turns, 3), ["b", "n4", "a"]);
});

Deno.test("an endless stream of new tenants leaves a batch one turn in four", () => {
  const turns = turnsOf(queue("batch"));
  serve(turns, 2);
  const served = Array.from({ length: 100 }, (_, index) => {
    const lone = queue(`lone-${index}`);
    turns.add(lone);
    const [name] = serve(turns, 1);
    turns.delete(lone);
    return name;
  });
  assert.equal(served.filter((name) => name === "batch").length, 25);
});

Deno.test("a tenant that hands over one order at a time gets no more turns than the others", () => {
  const turns = turnsOf(queue("a"), queue("b"), queue("c"));
  serve(turns, 6);
  const lone = queue("lone");
  const served = Array.from({ length: 100 }, () => {
    turns.add(lone);
    const [name] = serve(turns, 1);
    if (name === "lone") turns.delete(lone);
    return name;
  });
  assert(served.filter((name) => name === "lone").length <= 26, served.join());
});

Deno.test("a choice among 10,000 tenants looks at one queue", () => {
  const seen = new Set<string>();
  const watched = (tenant: string) =>
    new Proxy(queue(tenant), {
      get: (target, key) => (seen.add(tenant), Reflect.get(target, key)),
    });
  const turns = turnsOf(...Array.from({ length: 10_000 }, (_, index) => watched(`t${index}`)));
  for (let index = 0; index < 10_000; index++) {
    seen.clear();
    serve(turns, 1);
    assert.deepEqual([...seen], [`t${index}`]);
  }
});

Deno.test("a queue that cannot go is set aside, with the reason and the wait", () => {
  const choose = (place: number, hold: QueueHold | null = null) => {
    const choice = chooseNext(turnsOf(queue("a", place)), () => hold, NOW);
    return choice.kind === "set_aside" ? [choice.hold.reason, choice.hold.forMs] : choice.kind;
  };
  assert.deepEqual(choose(1003, { reason: "budget", forMs: 7 }), ["budget", 7]);
  assert.equal(choose(0, { reason: "capacity", forMs: 0 }), "send");
  assert.deepEqual(choose(1003), ["turn", 3]);
  assert.equal(choose(1000.5), "send");
  assert.equal(chooseNext(turnsOf(), CLEAR, NOW).kind, "nothing");
});

Deno.test("no tenant is served twice while another waits, however queues come and go", async () => {
  const names = ["a/x", "a/y", "b", "c/x", "c/x/other", "d", "e"];
  const step = fc.tuple(
    fc.constantFrom("add", "delete", "serve", "serve"),
    fc.nat(names.length - 1),
  );
  await fc.assert(
    fc.property(fc.array(step, { maxLength: 200, size: "max" }), (steps) => {
      const queues = names.map((name) => queue(name));
      const turns = turnsOf();
      const present = new Set<Queue>();
      /** For each waiting tenant, the tenants that have been served since it began to wait. */
      const passedBy = new Map<string, string[]>();
      for (const [action, index] of steps) {
        if (action !== "serve") {
          turns[action](queues[index]);
          present[action](queues[index]);
          const { tenant } = queues[index];
          if (![...present].some((other) => other.tenant === tenant)) passedBy.delete(tenant);
          else if (!passedBy.has(tenant)) passedBy.set(tenant, []);
          // A tenant that leaves and comes back is a new one.
          for (const list of passedBy.has(tenant) ? [] : passedBy.values()) {
            if (list.includes(tenant)) list.splice(list.indexOf(tenant), 1);
          }
          continue;
        }
        const choice = chooseNext(turns, CLEAR, NOW);
        assert.equal(choice.kind, present.size > 0 ? "send" : "nothing");
        if (choice.kind !== "send") continue;
        assert(present.has(choice.queue));
        turns.served(choice.queue);
        const { tenant } = choice.queue;
        for (const [waiting, list] of passedBy) {
          assert(waiting === tenant || !list.includes(tenant), `${tenant} passed ${waiting} twice`);
          passedBy.set(waiting, waiting === tenant ? [] : [...list, tenant]);
        }
      }
    }),
    { seed: 4121, numRuns: 300 },
  );
});
