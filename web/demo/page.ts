// Builds the page's elements. Strings always become text, never markup.

export function byId<Type extends HTMLElement = HTMLElement>(id: string): Type {
  return document.getElementById(id) as Type;
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className = "",
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export function swatch(
  colour: string,
  style: Partial<CSSStyleDeclaration> = {},
  title = "",
): HTMLElement {
  const made = element("i");
  Object.assign(made.style, { background: colour }, style);
  made.title = title;
  return made;
}

/** The three cells of a row of `.bars`. */
export function bar(
  name: (Node | string)[],
  share: number,
  colour: string,
  value: string,
): HTMLElement[] {
  const fill = share > 0 ? [swatch(colour, { width: `${100 * share}%` })] : [];
  return [
    element("div", "name", ...name),
    element("div", "", ...fill),
    element("div", "value", value),
  ];
}

export function duration(seconds: number): string {
  const [scale, unit] = seconds >= 1 ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

export function size(bytes: number): string {
  return bytes >= 1e6 ? `${(bytes / 1e6).toFixed(1)} MB` : `${Math.ceil(bytes / 1e3)} kB`;
}
