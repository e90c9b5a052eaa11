for (const filter of document.querySelectorAll("input[type=search]")) {
  const section = filter.closest("section");
  const items = [...section.querySelectorAll("tbody tr, figure")];
  let texts;
  filter.hidden = false;
  filter.addEventListener("input", () => {
    const wanted = filter.value.trim().toLowerCase();
    texts ??= items.map((item) => item.textContent.toLowerCase());
    items.forEach((item, i) => { item.hidden = !texts[i].includes(wanted); });
    for (const group of section.querySelectorAll("details")) {
      const shown = group.querySelectorAll("figure:not([hidden])").length;
      group.hidden = shown === 0;
      if (wanted && shown <= 50) group.open = true;
    }
  });
}
