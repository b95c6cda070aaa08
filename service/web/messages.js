// The server's messages name settings, flags and routes. These rewrites name the page's controls instead.

export const SETTING_LABELS = {
  target: "Target",
  task: "Task",
  promote: "Go live",
  recipe: "Recipe",
  k: "Clusters",
  group: "Group",
  time: "Time",
  missing_values: "Missing values",
  separator: "Separator",
  decimal: "Decimal mark",
  date_order: "Date order",
  header: "Header line",
  sheet: "Sheet",
  encoding: "Encoding",
};

const SETTING = `(${Object.keys(SETTING_LABELS).join("|")})\\b`;
const getLabel = (name) => SETTING_LABELS[name];

const REWRITES = [
  [/To promote it anyway, run .*/, "To use it anyway, press Promote."],
  [/promote (one by number|one, or ask for a version by number|a version)/, "press Promote beside a version"],
  [/or roll back\b/, "or press Roll back or Promote under Versions"],
  [/^coverage [\d.]+ needs (.*): set coverage to .* or less/, "This Coverage needs $1: lower it"],
  [/^: set target to one, or/, ", or another column: set target, or"],
  [/set invalid to skip/, "tick Keep invalid rows"],
  [/set types or ignore for the column/, "change the column's Type or untick its Use"],
  [/set features or ignore/, "untick Use for some columns"],
  [/set features to all to add it/, "tick Use to add it"],
  [/list the columns in features/, "tick Use for some columns"],
  [/it is listed in ignore/, "Use is unticked"],
  [/train again with it in ignore/, "untick its Use and train again"],
  [/set ignore\b/, "untick Use for them"],
  [/set types\b/, "change its Type"],
  [/^(ignore|types) names/, "Press Reset columns: an earlier choice names"],
  [/or to an empty string to keep/, "or tick Keep NA as a value to keep"],
  [/ or to ""/, " or to none"],
  [/time, group or test_fraction/, "Time or Group"],
  [/Lower (neuron_)?learning_rate/, "Set Recipe to auto"],
  [/use another model name/, "change Model name"],
  [/use another model\b/, "choose another model"],
  [/send (it|them) in parts/, "split the file"],
  [/ It is all one line: with curl.*/, ""],
  [/ \(max_\w+\)/, ""],
  [/: start it without --no-drift/, ", as its operator has turned them off"],
  [
    new RegExp(`\\b([Ss]et|check|check that|list it in|so) ${SETTING}(?: (or|and) ${SETTING})?(?! has)`, "g"),
    (_, verb, first, conjunction, second) =>
      [verb, getLabel(first), conjunction, getLabel(second)].filter(Boolean).join(" "),
  ],
  [new RegExp(`(?<=^|because )${SETTING}(?= is | names )`), getLabel],
];

// The server quotes users' text as Python's `repr` does. It is never rewritten.
const QUOTED_TEXT = /((?<![\w'"])(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)+"))/;

export function rewriteMessage(message) {
  return message
    .replace(/^The setting '(\w+)'/, (text, name) => getLabel(name) ?? text)
    .split(QUOTED_TEXT)
    .map((part, index) => (index % 2 ? part : REWRITES.reduce((text, rewrite) => text.replace(...rewrite), part)))
    .join("");
}
