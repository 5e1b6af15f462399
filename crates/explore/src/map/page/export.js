// Takes the listed objects away: their ids to the clipboard, or their rows to a CSV file.

// A list that Python and JSON both read. Whole numbers have no quotes, so that they equal the table's ids.
function idList() {
  const texts = list.objects.map((object) => (data.hasIntegerIds ? ids[object] : JSON.stringify(ids[object])));
  return `[${texts.join(", ")}]`;
}

// `navigator.clipboard` is closed to the sandboxed frame of a notebook, but the copy command is not.
function copyIds() {
  const area = element("textarea", "", idList());
  Object.assign(area.style, { position: "fixed", top: "0", opacity: "0" });
  document.body.append(area);
  area.select();
  const isCopied = document.execCommand("copy");
  area.remove();
  byId("copy").focus();
  const count = countText(list.objects.length);
  byId("exported").textContent = isCopied ? `Copied ${count}.` : "The browser refused to copy.";
}

// Text is written as the formula ="text". A spreadsheet then keeps zeros and long numbers, and runs nothing in it.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  // Some spreadsheets split a line at control characters or semicolons, and Excel limits a string to 255 characters.
  const pieces = value.match(/[\x00-\x1f;]|[^\x00-\x1f;]{1,100}/gu) ?? [""];
  const literal = (piece) => (/[\x00-\x1f;]/.test(piece) ? `CHAR(${piece.charCodeAt(0)})` : quoted(piece));
  return quoted("=" + pieces.map(literal).join("&"));
}

function quoted(text) {
  return `"${text.replaceAll('"', '""')}"`;
}

function csvText() {
  const names = ["id", ...columns.map((column) => column.name), "strangeness_rank", "map_x", "map_y"];
  const header = names.map((name) => (/^[a-z]\w*$/i.test(name) ? name : csvCell(name)));
  const line = (object) => {
    const place = data.places[object]?.map((share) => rounded(share / 65535, 5)) ?? [null, null];
    return [ids[object], ...columns.map((column) => cell(column, object)), ranks[object], ...place].map(csvCell);
  };
  // The byte order mark tells Excel that the text is UTF-8.
  return "\ufeff" + [header, ...list.objects.map(line)].map((cells) => cells.join(",") + "\r\n").join("");
}

function saveCsv() {
  const link = element("a", "");
  link.href = URL.createObjectURL(new Blob([csvText()], { type: "text/csv" }));
  link.download = "objects.csv";
  link.click();
  // The browser may still be reading the file when `click` returns.
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

byId("copy").onclick = copyIds;
byId("save").onclick = saveCsv;
