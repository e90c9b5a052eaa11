"""The page around the graph: names, tables, narrow screens."""

from report_browser import find, settle
from report_case import BLOCKS, HEADER, ReportCase

HOSTILE = "</script><!--<script>alert(1)</script><img src=x onerror=alert(2)>{{ title }}&amp;'\"onclick=alert(3) "
LONG = "a_name_without_any_place_to_break_it_" * 6

# The elements that reach beyond the screen, or that scroll to hide a part of a table.
CLIPPED = """() => [...document.querySelectorAll("body *")].filter((each) => each.checkVisibility() && (
  each.getBoundingClientRect().right > innerWidth + 1 ||
  (each.querySelector("td") && getComputedStyle(each).overflow !== "visible")
)).map((each) => each.outerHTML.slice(0, 100))"""


def renamed(prefix):
    """Nodes, scopes and a tensor get it."""
    quoted = prefix.replace('"', '\\"')
    return BLOCKS.replace('["/', f'["{quoted}/').replace("padded", f'"{quoted}padded"')


def with_outputs(count, last):
    outputs = ", ".join(f"float[4] y{i}" for i in range(count))
    nodes = " ".join(f"y{i} = {last if i == count - 1 else 'Sin'}(x)" for i in range(count))
    return f"{HEADER}g (float[4] x) => ({outputs}) {{ {nodes} }}"


class Names(ReportCase):
    def test_a_hostile_name_stays_text(self):
        self.write("odd.onnxtxt", renamed(HOSTILE))
        for command in (
            "optimize odd.onnxtxt -o out.onnx --bench --runs 2",
            "inspect odd.onnxtxt",
            "diff odd.onnxtxt out.onnx",
            "verify odd.onnxtxt out.onnx",
        ):
            with self.subTest(command):
                page = self.open(command)
                find(page, f"{HOSTILE}/stem/Conv")
                self.assertIn(f"{HOSTILE}/stem/Conv", self.panel())
                self.assertIn(f"{HOSTILE}padded", self.panel())
                self.assertEqual(self.label_at(*self.middle()), f"{HOSTILE}/stem/Conv")
                self.assertEqual(page.locator("img, [onclick], [onerror]").count(), 0)
                self.assertEqual(page.locator("script").count(), 2)

    def test_names_that_mean_something_to_javascript_are_only_names(self):
        self.write("odd.onnxtxt", BLOCKS.replace("/stem/", "__proto__/").replace("/head/Pad", "constructor"))
        self.open("optimize odd.onnxtxt --dry-run")
        self.assertLessEqual({"__proto__", "__proto__/Conv", "constructor"}, set(self.labels_down()))


class Tables(ReportCase):
    def test_a_long_table_folds_but_not_its_failed_row(self):
        self.write("a.onnxtxt", with_outputs(60, "Sin"))
        self.write("b.onnxtxt", with_outputs(60, "Cos"))
        page = self.open("verify a.onnxtxt b.onnxtxt", status=1)
        shown = page.locator("tbody tr:visible td:first-child")
        self.assertEqual(shown.all_inner_texts(), [f"y{i}" for i in (*range(16), 59)])
        self.assertEqual(page.evaluate(CLIPPED), [])
        page.get_by_label("Filter Verification").fill("y42")
        self.assertEqual(shown.all_inner_texts(), ["y42"])
        page.get_by_label("Filter Verification").fill("")
        page.get_by_role("button", name="Show 43 more").click()
        self.assertEqual(shown.count(), 60)


class NarrowScreen(ReportCase):
    def test_every_report_fits_390_pixels(self):
        self.write(f"{LONG}.onnxtxt", renamed(LONG))
        for status, command in (
            (0, "optimize MODEL -o out.onnx --bench --runs 2"),
            (0, "verify MODEL out.onnx --metrics"),
            (0, "bench MODEL --runs 2"),
            (1, "check MODEL out.onnx --optimized"),
            (0, "inspect MODEL"),
            (0, "diff MODEL out.onnx"),
        ):
            with self.subTest(command):
                page = self.open(command.replace("MODEL", f"{LONG}.onnxtxt"), status, width=390)
                if not command.startswith("check"):
                    find(page, "stem/Conv")
                self.assertEqual(page.evaluate(CLIPPED), [])
                self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), 390)

    def test_one_graph_shows_at_a_time_and_a_tap_selects(self):
        page = self.open("optimize model.onnxtxt --dry-run", width=390, has_touch=True)
        self.assertEqual(page.locator(".pane:visible h3").all_inner_texts(), ["after 4 nodes"])
        page.get_by_label("Graphs to show").select_option(label="Only before")
        settle(page)
        page.touchscreen.tap(*self.labels_down(0)["/stem/Pad"])
        self.assertIn("Pad removed", self.panel())
