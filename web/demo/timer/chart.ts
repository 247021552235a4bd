// The chart of time per kernel.

import type { Dispatch } from "tilewright";
import { bar, byId, duration, element, swatch } from "../page.js";

type Kernel = Dispatch & { seconds: number };

const COLOURS = ["#0f9d94", "#4c78d0", "#e39a1d", "#c4569c", "#7d63cf", "#8a94a3"];
const SLOWEST_SHOWN = 10;

export function drawKernels(kernels: Kernel[]): void {
  const totals = new Map<string, number>();
  for (const { primitive, seconds } of kernels)
    totals.set(primitive, (totals.get(primitive) ?? 0) + seconds);
  const kinds = [...totals].sort((a, b) => b[1] - a[1]);
  const colourOf = (primitive: string) =>
    COLOURS[
      Math.min(
        kinds.findIndex(([name]) => name === primitive),
        COLOURS.length - 1,
      )
    ];
  const total = kinds.reduce((sum, [, seconds]) => sum + seconds, 0) || 1;
  const slowest = kernels.toSorted((a, b) => b.seconds - a.seconds).slice(0, SLOWEST_SHOWN);
  const longest = slowest[0]?.seconds || 1;
  const titleOf = ({ primitive, shape }: Kernel) => `${primitive} ${shape.join("×")}`;

  byId("shares").replaceChildren(
    ...kinds.map(([name, seconds]) =>
      swatch(colourOf(name), { flex: String((100 * seconds) / total) }, name),
    ),
  );
  byId("legend").replaceChildren(
    ...kinds.map(([name, seconds]) =>
      element("li", "", swatch(colourOf(name)), `${name} ${Math.round((100 * seconds) / total)}%`),
    ),
  );
  byId("timeline").replaceChildren(
    ...kernels.map((kernel) =>
      swatch(
        colourOf(kernel.primitive),
        { height: `${(100 * kernel.seconds) / longest}%` },
        [`${titleOf(kernel)}: ${duration(kernel.seconds)}`, kernel.variant, ...kernel.nodes].join(
          "\n",
        ),
      ),
    ),
  );
  const row = (kernel: Kernel) =>
    bar(
      [titleOf(kernel), element("small", "", kernel.nodes.join(", ") || kernel.variant)],
      kernel.seconds / longest,
      colourOf(kernel.primitive),
      duration(kernel.seconds),
    );
  byId("slowest").replaceChildren(...slowest.flatMap(row));
  byId("count").textContent = `Every kernel, in order (${kernels.length})`;
  byId("every").replaceChildren(...kernels.flatMap(row));
  byId("chart").hidden = kernels.length === 0;
}
