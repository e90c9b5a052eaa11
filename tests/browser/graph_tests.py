"""The graph view, used as a reader would use it."""

from layered_model import layered_model
from report_browser import find, settle
from report_case import BLOCKS, HEADER, ReportCase

OPTIMIZE = "optimize model.onnxtxt --dry-run"
WHITE = (255, 255, 255)


class Navigation(ReportCase):
    def test_both_graphs_are_drawn_from_inputs_to_outputs(self):
        self.open(OPTIMIZE)
        head = ["head", "/head/Pad", "/head/MaxPool", "pooled"]
        self.assertEqual(list(self.labels_down(0)), ["image", "stem", "/stem/Pad", "/stem/Conv", "/stem/Tanh", *head])
        self.assertEqual(list(self.labels_down(1)), ["image", "stem", "/stem/Conv", "/stem/Tanh", *head])

    def test_search_finds_operators_and_tensors_and_steps_through_them(self):
        page = self.open("inspect model.onnxtxt")
        search = page.get_by_label("Search the graph")
        search.fill("no such node")
        self.assertIn("0 found", self.panel())
        search.fill("PAD")
        self.assertEqual(page.locator("aside li").all_inner_texts(), ["Pad /stem/Pad", "Pad /head/Pad"])
        for label in ("/stem/Pad", "/head/Pad", "/stem/Pad"):
            search.press("Enter")
            settle(page)
            self.assertEqual(self.label_at(*self.middle()), label)
        find(page, "filtered")
        self.assertIn("filtered float[N,1,8,8]", self.panel())
        self.assertIn("edges constant float[1,1,3,3]", self.panel())

    def test_a_block_folds_in_both_graphs_and_a_search_opens_it(self):
        page = self.open(OPTIMIZE)
        self.click_at(*self.labels_down()["stem"])
        for side in (0, 1):
            self.assertEqual(list(self.labels_down(side))[:4], ["image", "stem", "head", "/head/Pad"])
        page.get_by_role("button", name="Fold all", exact=True).click()
        settle(page)
        self.assertEqual(list(self.labels_down()), ["image", "stem", "head", "pooled"])
        find(page, "/stem/Tanh")
        self.assertEqual([self.label_at(*self.middle(side)) for side in (0, 1)], ["/stem/Tanh"] * 2)

    def test_dragging_pans_and_the_wheel_zooms(self):
        page = self.open("inspect model.onnxtxt")
        find(page, "/stem/Conv")
        x, y = self.middle()
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 200, y + 30, steps=3)
        page.mouse.up()
        self.assertEqual(self.label_at(x, y), "")
        self.assertEqual(self.label_at(x + 300, y + 30), "")
        self.assertEqual(self.label_at(x + 200, y + 30), "/stem/Conv")
        page.keyboard.down("Control")
        for _ in range(3):
            page.mouse.wheel(0, -100)
            settle(page)
        self.assertEqual(self.label_at(x + 300, y + 30), "/stem/Conv")

    def test_subgraphs_and_functions_are_blocks(self):
        self.write(
            "nested.onnxtxt",
            HEADER
            + """g (float[2] x, bool c) => (float[2] y) {
              y = If(c) <then_branch = a () => (float[2] s) { n = Neg(x)  s = Sin(n) },
                         else_branch = b () => (float[2] t) { t = local.Twice(x) }>
            }
            <domain: "local", opset_import: ["" : 18]>
            Twice (p) => (q) { q = Add(p, p) }""",
        )
        page = self.open("inspect nested.onnxtxt")
        find(page, "Sin")
        self.assertIn("s float[2] → If", self.panel())
        self.assertIn("If then_branch", self.labels_down())
        find(page, "Add")
        self.assertIn("function Twice", self.labels_down())

    def test_a_model_without_nodes_or_with_wrong_shapes_is_drawn(self):
        self.write("empty.onnxtxt", HEADER + "g (float[2] x) => (float[2] x) {}")
        self.open("inspect empty.onnxtxt")
        self.assertEqual(list(self.labels_down()), ["x"])
        self.write("wrong.onnxtxt", HEADER + "g (float[2,3] x) => (float[2,3] y) { a = Abs(x)  y = MatMul(a, a) }")
        find(self.open("inspect wrong.onnxtxt"), "MatMul")
        self.assertIn("a float[2,3]", self.panel())

    def test_work_on_weights_stands_beside_its_reader(self):
        late = BLOCKS.replace("{\n  [", "{\n  wide = Abs(around)\n  [").replace("(active, around)", "(active, wide)")
        self.write("late.onnxtxt", late)
        page = self.open("inspect late.onnxtxt")
        page.get_by_role("button", name="Fold all", exact=True).click()
        settle(page)
        self.assertEqual(list(self.labels_down()), ["image", "stem", "head", "pooled"])
        find(page, "Abs")
        self.assertIn("head wide", " ".join(self.labels_down()))

    def test_a_dense_graph_keeps_its_order(self):
        nodes = " ".join(f"t{i} = Sum({', '.join(f't{j}' for j in range(i))})" for i in range(1, 31))
        self.write("dense.onnxtxt", f"{HEADER}g (float[2] t0) => (float[2] t30) {{ {nodes} }}")
        find(self.open("inspect dense.onnxtxt"), "t15")
        self.assertIn("t13 t14 t15 t16 t17", " ".join(self.labels_down()))

    def test_every_node_of_5000_can_be_reached(self):
        self.write("large.onnxtxt", layered_model(5000, scoped=False))
        page = self.open("inspect large.onnxtxt")
        self.assertIn("5000 nodes", page.locator(".pane h3").inner_text())
        page.get_by_role("button", name="Unfold all").click()
        for label in ("layer0_Mul_25", "layer99_Add_49"):
            find(page, label)
            self.assertEqual(self.label_at(*self.middle()), label)


class Findings(ReportCase):
    def test_a_click_shows_the_rewrite(self):
        page = self.open(OPTIMIZE)
        self.click_at(*self.labels_down()["/stem/Pad"])
        self.assertEqual(page.locator("aside h3").inner_text(), "Pad removed")
        card = page.locator("aside figure").inner_text()
        self.assertIn("fold-pad", card)
        self.assertIn("Conv pads: none -> [1,1,1,1]", card)

    def test_a_card_says_what_changed_where_the_operator_stays(self):
        self.write(
            "joins.onnxtxt",
            HEADER
            + """g (float[2] a, float[2] b, float[0] none) => (float[4] y) {
              kept = Identity(a)
              y = Concat<axis = 0>(kept, none, b)
            }""",
        )
        cards = "\n".join(self.open("optimize joins.onnxtxt --dry-run").locator("figure").all_text_contents())
        self.assertIn("replaced by 'a'", cards)
        self.assertIn("Concat input 1: 'none' -> 'b'", cards)

    def test_a_click_shows_the_reason_for_a_miss(self):
        page = self.open(OPTIMIZE)
        row = page.locator("section", has=page.get_by_role("heading", name="Near misses")).locator("tbody td")
        self.click_at(*self.labels_down(1)[row.nth(1).get_attribute("data-node")])
        self.assertIn(f"Near miss of fold-pad: {row.nth(2).inner_text()}", self.panel())

    def test_only_changed_nodes_are_tinted(self):
        page = self.open(OPTIMIZE)
        tints = []
        for label in ("/stem/Tanh", "/stem/Pad", "/stem/Conv"):
            find(page, label)
            tints.append(self.tint())
        self.assertEqual(tints[0], WHITE)
        self.assertEqual(len(set(tints)), 3)
        page.get_by_role("button", name="removed: 1").click()
        self.assertEqual(page.locator("aside li").all_inner_texts(), ["Pad /stem/Pad (before)"])

    def test_diff_marks_what_differs(self):
        self.write("other.onnxtxt", BLOCKS.replace("2, 0, -2", "3, 0, -3").replace("[3, 3]", "[4, 4]"))
        page = self.open("diff model.onnxtxt other.onnxtxt")
        self.assertEqual(page.locator("#graph .legend button").all_inner_texts(), ["changed: 2"])
        page.locator("td", has_text="/head/MaxPool").click()
        self.assertIn("kernel_shape: [3,3] -> [4,4]", self.panel())
        find(page, "Conv")
        self.assertIn("'edges' has other contents", self.panel())

    def test_nodes_are_coloured_by_time(self):
        page = self.open(f"{OPTIMIZE} --bench --runs 2")
        page.get_by_label("Colour by").select_option(label="Colour by time on onnxfold's cpu backend")
        page.locator("aside li button").first.click()
        self.assertRegex(self.panel(), r"time on onnxfold's cpu backend: [\d.]+ [um]?s")
        red, green, blue = self.tint(1)
        self.assertGreater(red, max(green, blue))

    def test_verify_plots_and_colours_the_error_from_the_faulty_layer_on(self):
        self.write("other.onnxtxt", BLOCKS.replace("Tanh(", "Softsign("))
        page = self.open("verify model.onnxtxt other.onnxtxt", status=1)
        self.assertEqual(page.locator("aside h3").inner_text(), "Softsign first difference")
        bars = page.get_by_role("img", name="Error by layer").locator("rect")
        heights = {bar.get_attribute("data-node"): float(bar.get_attribute("height")) for bar in bars.all()}
        self.assertEqual(list(heights), ["/stem/Pad", "/stem/Conv", "/stem/Tanh", "/head/Pad", "/head/MaxPool"])
        self.assertEqual([height > 100 for height in heights.values()], [False, False, True, True, True])
        page.get_by_label("Colour by").select_option(label="Colour by error")
        find(page, "/stem/Conv")
        self.assertEqual(self.tint(1), WHITE)
        bars.nth(3).click()
        self.assertIn("/head/Pad (other.onnxtxt)", self.panel())
        self.assertNotEqual(self.tint(1), WHITE)

    def test_verify_with_a_budget_plots_the_loss(self):
        self.write("other.onnxtxt", BLOCKS.replace("2, 0, -2", "2.1, 0, -2"))
        page = self.open("verify model.onnxtxt other.onnxtxt --min-cosine 0.9")
        page.get_by_role("img", name="Loss by layer").locator("rect").click()
        self.assertIn("/stem/Conv", self.panel())
        self.assertIn("share of the error: 100.0%", self.panel())
