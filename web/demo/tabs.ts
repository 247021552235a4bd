// The tabs. As ARIA's pattern has it, they are one stop for Tab, and the arrows move among them.

import { byId } from "./page.js";

const tabs = [...document.querySelectorAll<HTMLElement>("[role=tab]")];
const panelOf = (tab: HTMLElement) => tab.getAttribute("aria-controls")!;

export function showPanel(id: string): void {
  for (const tab of tabs) {
    const isChosen = panelOf(tab) === id;
    tab.ariaSelected = String(isChosen);
    tab.tabIndex = isChosen ? 0 : -1;
    byId(panelOf(tab)).hidden = !isChosen;
  }
}

tabs.forEach((tab, i) => {
  tab.onclick = () => showPanel(panelOf(tab));
  tab.onkeydown = (event) => {
    const place = { ArrowLeft: i - 1, ArrowRight: i + 1, Home: 0, End: -1 }[event.key];
    if (place === undefined) return;
    event.preventDefault();
    const next = tabs.at(place % tabs.length)!;
    next.focus();
    next.click();
  };
});
