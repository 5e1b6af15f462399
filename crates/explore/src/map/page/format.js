// Numbers as text, and round numbers for axes and legends.

function rounded(value, digits) {
  return Number(value.toPrecision(digits));
}

function shortNumber(value, digits = 3) {
  return String(rounded(value, digits));
}

function countText(count) {
  return count.toLocaleString("en");
}

function ordinal(number) {
  const endings = { one: "st", two: "nd", few: "rd", other: "th" };
  return number + endings[new Intl.PluralRules("en", { type: "ordinal" }).select(number)];
}

// The least of 1, 2 and 5 times a power of ten that is at least `size`.
function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * ([1, 2, 5].find((factor) => factor * power >= size) ?? 10);
}

// Round numbers from `low` to `high`, each with its text: about `count` of them, and two at least.
function ticks(low, high, count) {
  const step = roundStep((high - low) / count);
  const steps = Array.from({ length: Math.ceil(count) + 1 }, (_, index) => Math.ceil(low / step) + index);
  const values = steps.map((steps) => rounded(steps * step, 14)).filter((value) => value <= high);
  if (values.length < 2 && count < 8) return ticks(low, high, count + 1);
  const needsExponent = Math.max(Math.abs(low), Math.abs(high)) >= 1e7 || step < 1e-5;
  const decimals = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
  return values.map((value) => ({ value, text: needsExponent ? value.toExponential() : value.toFixed(decimals) }));
}
