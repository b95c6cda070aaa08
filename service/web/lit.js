// The parts of lit-html that the page uses. It inserts every value as text or as an attribute, never as markup.
export { html, noChange, nothing, render } from "./vendor/lit-html/lit-html.js";
export { live } from "./vendor/lit-html/directives/live.js";
export { repeat } from "./vendor/lit-html/directives/repeat.js";
