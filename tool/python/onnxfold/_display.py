"""Shows the command's own summary of a result, with `print` or in a notebook."""

from dataclasses import dataclass, field
from html import escape

from ._call import Json

# They are legible on a light and on a dark page.
_STYLES = {"good": "color:#2a9147", "bad": "color:#e0454f", "warning": "color:#b07d0e", "faint": "opacity:.7"}


def _element(tag: str, text: list[str], style: str = "") -> str:
    words, tone = text
    return f'<{tag} style="{style}{_STYLES.get(tone, "")}">{escape(words)}</{tag}>'


def _row(tag: str, cells: list[list[str]], alignment: str) -> str:
    sides = ("text-align:right;" if letter == "r" else "text-align:left;" for letter in alignment)
    return f"<tr>{''.join(_element(tag, cell, side) for cell, side in zip(cells, sides, strict=False))}</tr>"


def _section(section: Json) -> str:
    body = ""
    if section["rows"]:
        head = f"<thead>{_row('th', section['header'], section['alignment'])}</thead>" if section["header"] else ""
        rows = "".join(_row("td", cells, section["alignment"]) for cells in section["rows"])
        body = f'<table style="margin-left:0">{head}<tbody>{rows}</tbody></table>'
    if section["more_rows"]:
        body += _element("p", [f"{section['more_rows']} more rows are in the result's data.", "faint"])
    body += "".join(_element("p", line) for line in section["lines"])
    if not body or not section["title"]:
        return body
    state = "" if section["is_detail"] else " open"
    return f"<details{state}><summary><b>{escape(section['title'])}</b></summary>{body}</details>"


@dataclass(frozen=True)
class Displayed:
    _summary: Json | None = field(default=None, kw_only=True, repr=False, compare=False)

    def __str__(self) -> str:
        return str(self._summary["text"]).rstrip("\n") if self._summary else repr(self)

    def _repr_html_(self) -> str | None:
        if not self._summary:
            return None
        verdict = self._summary["verdict"]
        parts = [_element("p", verdict, "font-weight:bold;")] if verdict[0] else []
        parts += [_element("p", finding) for finding in self._summary["findings"]]
        parts += [_section(section) for section in self._summary["sections"]]
        # The classes keep MathJax 2 and 3 from reading a name as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
