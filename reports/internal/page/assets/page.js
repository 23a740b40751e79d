"use strict";
// What every page has: a button to copy each command, and folds that open for print.

// make builds an element. Strings among its children are always text.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const button = (label, onclick, properties) => make("button", { type: "button", onclick, ...properties }, label);

// The clipboard's own API is missing over plain HTTP, as CI servers often serve pages.
function copy(text, from) {
  const supply = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", supply, { once: true });
  const label = (from.dataset.label ??= from.textContent);
  from.textContent = document.execCommand("copy") ? "Copied" : "Copy it by hand";
  document.removeEventListener("copy", supply);
  setTimeout(() => (from.textContent = label), 2000);
}

function addCopyButtons(within) {
  for (const command of within.querySelectorAll(".command")) {
    const text = command.querySelector("pre").textContent;
    const ariaLabel = "Copy: " + command.querySelector("h3").textContent;
    command.append(button("Copy", (event) => copy(text, event.target), { className: "copy", ariaLabel }));
  }
}
addCopyButtons(document);

addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("details:not([open])")];
  for (const details of folded) details.open = true;
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
});

// Following the link would take the fragment, which may hold a view.
document.querySelector('a[href="#warnings"]')?.addEventListener("click", (event) => {
  const details = document.getElementById("warnings").parentElement;
  event.preventDefault();
  details.open = true;
  details.querySelector("summary").focus();
  details.scrollIntoView();
});
