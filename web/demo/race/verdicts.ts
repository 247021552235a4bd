// Says who won a case, and the race.

/** Each library's seconds for one call, or why it has none. */
export type Results = Map<string, number | string>;

/** Those that finished, the fastest first. */
export function ranking(results: Results): [string, number][] {
  const times = [...results].filter(
    (entry): entry is [string, number] => typeof entry[1] === "number",
  );
  return times.sort((a, b) => a[1] - b[1]);
}

export function verdict(results: Results): string {
  const [first, second] = ranking(results);
  if (!second) return first ? `Only ${first[0]} finished` : "No library finished";
  const lead = (second[1] / first[1]).toFixed(1);
  return lead === "1.0"
    ? `${first[0]} wins, just ahead of ${second[0]}`
    : `${first[0]} wins, ${lead}× as fast as ${second[0]}`;
}

/** By the geometric mean of the times, among those that finished every case. */
export function overall(cases: Results[]): string {
  const names = [...cases[0].keys()];
  const means: Results = new Map();
  for (const name of names) {
    const times = cases.map((results) => results.get(name));
    if (times.every((time) => typeof time === "number"))
      means.set(
        name,
        Math.exp(times.reduce((sum, time) => sum + Math.log(time), 0) / times.length),
      );
  }
  const wins = (name: string) =>
    cases.filter((results) => ranking(results)[0]?.[0] === name).length;
  const tally = names.map((name) => `${name} ${wins(name)}`).join(", ");
  return `Overall, by the geometric mean: ${verdict(means)}. Cases won: ${tally}.`;
}
