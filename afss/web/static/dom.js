// Small tools for the page. Text from the server only ever becomes text nodes.

export const $ = (selector, root = document) => root.querySelector(selector);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

const theme = getComputedStyle(document.documentElement);
export const colour = (name) => theme.getPropertyValue(`--${name}`);

export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

export function button(label, className, onclick) {
  return Object.assign(element("button", className, label), { onclick });
}

/** Leaves equal text alone, so that it can be selected and is not read aloud again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setState(node, text, tone) {
  setText(node, text);
  node.className = `state ${tone}`;
}

/** Make `parent`'s children exactly `nodes`, moving as few as it can. */
export function arrange(parent, nodes) {
  for (const child of [...parent.children]) if (!nodes.includes(child)) child.remove();
  nodes.forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
}
