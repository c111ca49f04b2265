// Turns readings of /metrics into the four plots.

/** Ratios are taken over this long, since one second holds few requests. */
const RATIO_SECONDS = 10;
const RATIO_NAME = `Last ${RATIO_SECONDS} s`;

/** Sums each metric over its labels, such as the rank and the drafts' depth. */
function parseMetrics(text) {
  const sums = {};
  let ranks = 0;
  for (const [, name, value] of text.matchAll(/^sglang:(\w+)(?:\{.*\})? (\S+)$/gm)) {
    sums[name] = (sums[name] ?? 0) + Number(value);
    ranks += name === "num_running_reqs" ? 1 : 0;
  }
  return { sums, ranks };
}

class Dashboard {
  constructor() {
    this.readings = []; // of the last RATIO_SECONDS, and one before
    this.plots = {
      throughput: new Plot("Throughput", "tokens/s", ["Generated"], { leastStep: 5 }),
      queue: new Plot("Queue", "requests", ["Running", "Waiting"]),
      cache: new Plot("Cache hits", "% of prompt tokens", [RATIO_NAME], { leastStep: 50 }),
      accept: new Plot("Accept length", "tokens a step", [RATIO_NAME], { floor: 1 }),
    };
    byId("plots").append(...Object.values(this.plots).map((plot) => plot.node));
  }

  add(text) {
    const time = performance.now() / 1000;
    const { sums, ranks } = parseMetrics(text);
    if (sums.generation_tokens_total < this.readings.at(-1)?.sums.generation_tokens_total) {
      this.interrupt(); // another server has taken its place
    }
    const previous = this.readings.at(-1) ?? { time, sums };
    this.readings.push({ time, sums });
    while (this.readings[1]?.time <= time - RATIO_SECONDS) {
      this.readings.shift();
    }

    const generated = sums.generation_tokens_total - previous.sums.generation_tokens_total;
    const lately = (name) => sums[name] - this.readings[0].sums[name];
    const cachedShare = lately("cached_tokens_total") / lately("prompt_tokens_total");

    const { throughput, queue, cache, accept } = this.plots;
    throughput.add(time, generated / (time - previous.time));
    queue.add(time, sums.num_running_reqs, sums.num_queue_reqs);
    cache.add(time, 100 * Math.min(1, cachedShare));
    accept.add(time, 1 + lately("spec_accepted_tokens_total") / lately("spec_steps_total"));

    accept.setNote("spec_steps_total" in sums ? "" : "Speculation is off: one token a step.");
    const scope = ranks > 1 ? `All clients, ${ranks} data-parallel ranks` : "All clients";
    setText(byId("metrics-scope"), scope);
  }

  /** Leaves a gap, for a time in which nothing was read. */
  interrupt() {
    this.readings = [];
    for (const plot of Object.values(this.plots)) {
      plot.add(performance.now() / 1000);
    }
  }
}
