// What became of each weight: a picture in the model's order, and a table by damage.

const FIRST_LAYERS = 10;

function bitsOf(layer) {
  return (8 * layer.bytes) / layer.elements;
}

function formatShare(share) {
  return share === null ? "not measured" : `${Number((100 * share).toPrecision(2))}%`;
}

function formOf(layer) {
  return [layer.scheme, layer.channel_scales && "channel scales", layer.rotated && "rotated"]
    .filter(Boolean).join(", ");
}

/** A bar for each layer, as wide as its weights are many. */
function layerBars(layers, title, heightOf, unit) {
  const highest = Math.max(...layers.map(heightOf)) || 1;
  const bar = (layer) => el(`span.${unit}`, {
    style: `flex: ${layer.elements} 0 0; height: ${(100 * heightOf(layer)) / highest}%`,
    title: `${layer.name}: ${formOf(layer)}; damage ${formatShare(layer.damage_share)}`,
  });
  return el("div", {},
    el("p.muted", {}, title(highest)),
    el("div.bars", { role: "img", "aria-label": title(highest) }, layers.map(bar)));
}

function layerRow(layer, worst) {
  return el("tr", {},
    el("td", {}, el("code", {}, layer.name)),
    el("td", {}, formOf(layer)),
    el("td.number", {}, formatBytes(layer.bytes)),
    el("td.number", {}, formatShare(layer.damage_share)),
    el("td", {}, el("div.share", {},
      el("span.cpu", { style: `width: ${(100 * layer.damage_share) / (worst || 1)}%` }))));
}

function compressionSection(layers) {
  const byDamage = [...layers].sort((a, b) => b.damage_share - a.damage_share);
  const worst = byDamage[0].damage_share;
  const list = el("div", {});
  const show = (most) => list.replaceChildren(el("div", {},
    el("table", {}, tableHead("layer", "scheme", ">size", ">damage", ""),
      el("tbody", {}, byDamage.slice(0, most).map((layer) => layerRow(layer, worst)))),
    layers.length > most && el("p", {},
      el("button.action", { onclick: () => show(Infinity) }, `All ${layers.length}`))));
  show(FIRST_LAYERS);
  return el("section", { id: "compression" },
    el("h2", {}, "Compression"),
    el("div.card", {},
      layerBars(layers, (most) => `Bits for each weight, up to ${most.toFixed(1)}`, bitsOf, "ane"),
      worst > 0 && layerBars(layers, (most) => `Share of the damage, up to ${formatShare(most)}`,
        (layer) => layer.damage_share ?? 0, "cpu"),
      list,
      el("p.muted", {}, "Layers run from left to right. The shares are estimates from the " +
        "calibration inputs; the loss above is measured.")));
}

