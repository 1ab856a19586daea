// Users' text is only ever read from cells and written with textContent, so it stays text.
"use strict";
{
  const FIRST_ROWS = innerWidth < 700 ? 12 : 60;
  const MOST_CHOICES = 200;
  const ranking = document.getElementById("ranking");
  const count = document.getElementById("count");
  const more = document.getElementById("more");
  const controls = ranking.querySelector(".controls");
  const body = ranking.querySelector("tbody");
  const heads = [...ranking.querySelectorAll("th")];
  const names = heads.map(head => head.textContent);
  const rows = [...body.rows].map(element => ({
    element,
    cells: [...element.cells].map(cell => cell.textContent),
    opened: null,
  }));
  const filters = [];
  let ordered = rows;
  let showsAll = false;

  function make(tag, text = "") {
    const element = document.createElement(tag);
    element.textContent = text;
    return element;
  }

  function refresh() {
    let matching = 0;
    for (const row of ordered) {
      const matches = filters.every(accepts => accepts(row.cells));
      if (matches) matching += 1;
      for (const element of [row.element, row.opened].filter(Boolean)) {
        element.hidden = !matches;
        element.classList.toggle("beyond", !showsAll && matching > FIRST_ROWS);  // These are still printed.
      }
    }
    const total = rows.length.toLocaleString("en"), found = matching.toLocaleString("en");
    count.textContent = matching < rows.length ? `${found} of ${total} rows match.` : `${total} rows.`;
    count.hidden = !filters.length;
    more.textContent = `${FIRST_ROWS} of ${found} rows are shown. Show all`;
    more.hidden = showsAll || matching <= FIRST_ROWS;
  }

  // A cell's first number, as in "1,200", "0.1 to 0.3" or "10 ok". NaN if it starts with none.
  function numberIn(text) {
    return text ? Number(text.split(" ")[0].replaceAll(",", "")) : NaN;
  }

  // Numbers come before words, and words before empty cells, whichever the direction.
  function compare(a, b, direction) {
    const [x, y] = [numberIn(a), numberIn(b)];
    if (!isNaN(x) && !isNaN(y)) return direction * (x - y);
    if (isNaN(x) !== isNaN(y)) return isNaN(x) ? 1 : -1;
    if (!a || !b) return Number(!a) - Number(!b);
    return direction * a.localeCompare(b, "en", { numeric: true });
  }

  function sortBy(column) {
    const direction = heads[column].getAttribute("aria-sort") === "ascending" ? -1 : 1;
    heads.forEach(head => head.removeAttribute("aria-sort"));
    heads[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    ordered = [...rows].sort((a, b) => compare(a.cells[column], b.cells[column], direction));
    body.append(...ordered.flatMap(row => [row.element, row.opened]).filter(Boolean));
    refresh();
  }

  function addSorting() {
    ranking.classList.add("sortable");
    heads.forEach((head, column) => {
      head.replaceChildren(make("button", names[column]));
      head.addEventListener("click", () => sortBy(column));
    });
  }

  function addControl(name, control, accepts) {
    const label = make("label", `${name} `);
    label.append(control);
    controls.append(label);
    control.addEventListener("input", refresh);
    filters.push(accepts);
  }

  function addChoice(name) {
    const column = names.indexOf(name);
    const values = [...new Set(rows.map(row => row.cells[column]))].filter(Boolean).sort((a, b) => compare(a, b, 1));
    if (values.length < 2 || values.length > MOST_CHOICES) return;
    const select = make("select");
    select.name = name;
    select.append(new Option("all", ""), ...values.map(value => new Option(value, value)));
    addControl(name, select, cells => !select.value || cells[column] === select.value);
  }

  function addSearch() {
    const search = make("input");
    search.type = "search";
    addControl("find", search, cells => {
      const text = cells.join(" ").toLowerCase();
      return search.value.toLowerCase().split(" ").every(word => text.includes(word));
    });
  }

  function curvesOf(row, paths) {
    const figure = document.getElementById("close-up").content.cloneNode(true);
    const [band, median, training] = paths[row.element.dataset.config];
    const [, leader = ""] = paths[row.element.dataset.leader] ?? [];
    for (const [name, path] of Object.entries({ band, median, training, leader })) {
      figure.querySelector(`.${name}`).setAttribute("d", path);
    }
    const opened = make("tr");
    opened.className = "opened";
    Object.assign(opened.insertCell(), { colSpan: names.length + 1 }).append(figure);
    return opened;
  }

  function addCurves(paths) {
    heads[0].parentNode.append(make("th"));
    for (const row of rows) {
      const cell = row.element.insertCell();
      if (!paths[row.element.dataset.config]) continue;
      const button = cell.appendChild(make("button", "curves"));
      button.setAttribute("aria-expanded", false);
      button.addEventListener("click", () => {
        row.opened?.remove();
        row.opened = row.opened ? null : curvesOf(row, paths);
        if (row.opened) row.element.after(row.opened);
        button.setAttribute("aria-expanded", Boolean(row.opened));
      });
    }
  }

  const filtered = JSON.parse(ranking.dataset.filters);
  const paths = document.getElementById("paths");
  if (rows.length > 2) addSorting();
  filtered.forEach(addChoice);
  if (filtered.length) addSearch();
  if (paths) addCurves(JSON.parse(paths.textContent));
  more.addEventListener("click", () => {
    showsAll = true;
    refresh();
  });
  refresh();
}
