import { make, size } from "./dom.js";

/**
 * One device's part of the memory plan.
 * @typedef {object} DeviceMemory
 * @property {string} name
 * @property {string} description
 * @property {string} holds
 * @property {number} weights_bytes
 * @property {number} cache_bytes
 * @property {number} scratch_bytes
 * @property {number} free_bytes Before loading.
 */

/** @param {DeviceMemory} device */
export function pictureOf(device) {
  const planned = { weights: device.weights_bytes, cache: device.cache_bytes, scratch: device.scratch_bytes };
  const used = Object.values(planned).reduce((sum, bytes) => sum + bytes);
  const parts = Object.entries({ ...planned, spare: Math.max(0, device.free_bytes - used) });
  const bar = make("div", { className: "bar", ariaHidden: "true" });
  const legend = make("ul", { className: "row legend" });
  for (const [kind, bytes] of parts.filter(([, bytes]) => bytes > 0)) {
    bar.appendChild(make("span", { className: kind })).style.flexGrow = String(bytes);
    legend.append(make("li", {}, make("span", { className: kind }), `${kind} ${size(bytes)}`));
  }
  const facts = [device.description, device.holds, `${size(used)} of ${size(device.free_bytes)} free`].filter(Boolean);
  const caption = [make("b", {}, device.name), " ", make("span", { className: "quiet" }, facts.join(" · "))];
  return make("figure", {}, make("figcaption", {}, ...caption), bar, legend);
}
