// Reading the start of a scored CSV file, and saving it.
import { formatDecimal, formatNumber } from "../format.js";

const READ_BYTES = 2 ** 21;
const SHOWN_ROWS = 5;
const MAX_CELL_LENGTH = 100;
const REVOKE_DELAY_MILLISECONDS = 60_000;
// The file keeps the user's separator. An added column whose name was taken has a suffix.
const ADDED_COLUMNS = /([,;\t| ])unusual(?:_\d+)?\1model_version/;
const FIRST_OUTPUT = /^(predicted_label|predicted_value|cluster)(_\d+)?$/;
const NUMBER_OUTPUT = /^(probability_|predicted_value|distance)/;
const VERSION_OUTPUT = /^model_version(_\d+)?$/;

// `headings` and `firstRows` have the `outputCount` added columns first, where they are in view.
export async function readScoredFile({ blob, headers }) {
  const text = await blob.slice(0, READ_BYTES).text();
  const delimiter = text.match(ADDED_COLUMNS)?.[1];
  const transform = (cell) => (delimiter === " " && cell === "NA" ? "" : cell); // Spaces cannot delimit an empty cell.
  const [names, ...rows] = Papa.parse(text, { delimiter, transform, skipEmptyLines: true }).data;
  if (blob.size > READ_BYTES) rows.pop(); // It may be incomplete.
  const outputIndex = names.findLastIndex((name) => FIRST_OUTPUT.test(name));
  const versionIndex = names.findLastIndex((name) => VERSION_OUTPUT.test(name));
  const reorder = (cells) => [...cells.slice(outputIndex, versionIndex), ...cells.slice(0, outputIndex)];
  const formatCell = (cell, index) => {
    const isNumber = cell && index >= outputIndex && NUMBER_OUTPUT.test(names[index]);
    if (!isNumber) return cell.length > MAX_CELL_LENGTH ? `${cell.slice(0, MAX_CELL_LENGTH - 1)}…` : cell;
    return (names[index].startsWith("probability") ? formatDecimal : formatNumber)(Number(cell.replace(",", ".")));
  };
  const counts = headers
    .get("row-counts")
    .split(", ")
    .map((pair) => pair.split("="));
  return {
    blob,
    counts: Object.fromEntries(counts.map(([name, count]) => [name, Number(count)])),
    leftOutRows: headers.get("left-out-rows"),
    version: rows[0]?.[versionIndex],
    headings: reorder(names),
    outputCount: versionIndex - outputIndex,
    firstRows: rows.slice(0, SHOWN_ROWS).map((cells) => reorder(cells.map(formatCell))),
    failures: rows
      .map((cells, index) => ({ rowNumber: index + 1, message: cells[versionIndex + 1] }))
      .filter(({ message }) => message)
      .slice(0, SHOWN_ROWS),
  };
}

export function downloadFile({ blob, name }) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), REVOKE_DELAY_MILLISECONDS);
}
