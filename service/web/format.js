// Numbers and names as text. The locale is fixed, as a comma must not be read as a decimal mark in an English page.
const createFormatter = (options) => new Intl.NumberFormat("en", { signDisplay: "negative", ...options }).format;

export const formatCount = createFormatter({});
export const formatPercent = createFormatter({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });
export const formatDecimal = createFormatter({ minimumFractionDigits: 3, maximumFractionDigits: 3 });
export const formatNumber = createFormatter({
  maximumSignificantDigits: 4,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});

export const formatQuantity = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatTime = (text) => new Date(text).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export const formatFeature = ({ unit }, name) => (unit ? `${name} (${unit})` : name);

export const formatRollout = ({ version, share }) =>
  `version ${version} is ${share ? `a canary for ${formatNumber(100 * share)}% of requests` : "a shadow"}`;

// Reads a point or a comma as the decimal mark. Returns NaN for other text, and for the ambiguous `1,400`.
export function parseNumber(text) {
  const trimmed = text.trim().replace("−", "-");
  const isNumber = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(trimmed) && !hasAmbiguousComma(trimmed);
  return isNumber ? Number(trimmed.replace(",", ".")) : NaN;
}

export const hasAmbiguousComma = (text) => /^\s*[-+−]?[1-9]\d{0,2},\d{3}\s*$/.test(text);
