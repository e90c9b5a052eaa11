// Folds and filters long tables and lists of cards.

// Strings become text, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A narrow page has no header row, so each figure says what it is.
for (const table of document.querySelectorAll("table.stacks")) {
  [...table.tHead.rows[0].cells].forEach((cell, i) => {
    if (cell.matches(".r")) table.style.setProperty(`--column${i + 1}`, JSON.stringify(`${cell.textContent} `));
  });
}

for (const filter of document.querySelectorAll("input.filter")) {
  const section = filter.closest("section");
  const items = [...section.querySelectorAll("tbody tr, figure")];
  const extra = section.querySelectorAll(".extra").length;
  const more = element("button", { className: "more" }, `Show ${extra} more`);
  let texts,
    isFolded = extra > 0;
  const update = () => {
    const wanted = filter.value.trim().toLowerCase();
    if (wanted) texts ??= items.map((item) => item.textContent.toLowerCase());
    items.forEach((item, i) => {
      item.hidden = wanted ? !texts[i].includes(wanted) : isFolded && item.matches(".extra");
    });
    more.hidden = !isFolded || wanted !== "";
    for (const group of section.querySelectorAll("details")) {
      const shown = group.querySelectorAll("figure:not([hidden])").length;
      group.hidden = shown === 0;
      if (wanted && shown <= 50) group.open = true;
    }
  };
  section.querySelector("table")?.after(more);
  more.addEventListener("click", () => {
    isFolded = false;
    update();
  });
  filter.addEventListener("input", update);
  filter.hidden = false;
  update();
}
