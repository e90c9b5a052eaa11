"""Pictures and stacked arrays as inputs. OpenCV writes the pictures, and says what they hold."""

import unittest
from pathlib import Path

import cv2
import numpy as np
from small_models import InFolder, normal, save


def gradient(height, width):
    """As OpenCV holds pictures: blue, green, red."""
    y, x = np.mgrid[:height, :width]
    return np.uint8(np.stack([255 * y / height, 255 * x / width, 200 + 0 * x], -1))


class Pictures(InFolder):
    def fed(self, declaration, flags):
        save("m.onnx", f"({declaration} x) => ({declaration} y) {{ y = Identity(x) }}")
        self.expect(0, f"run m.onnx --output-dir out --input {flags}")
        return np.load("out/output_0.npy")

    def test_mean_and_deviation(self):
        cv2.imwrite("p.png", pixels := gradient(8, 12))
        got = self.fed("float[N,3,H,W]", "p.png --image-mean 0.4,0.5,0.6 --image-std 0.25")
        np.testing.assert_allclose(
            got[0].transpose(1, 2, 0), (pixels[..., ::-1] / 255 - [0.4, 0.5, 0.6]) * 4, atol=1e-5
        )
        np.testing.assert_allclose(self.fed("float[8,12,3]", "p.png --image-white 255 --image-bgr"), pixels, atol=1e-4)

    def test_each_way_to_save_it_gives_the_same_pixels(self):
        pixels = gradient(32, 48)
        cv2.imwrite("deep.png", np.uint16(pixels) * 257)
        cv2.imwrite("alpha.png", cv2.cvtColor(pixels, cv2.COLOR_BGR2BGRA))
        cv2.imwrite("P.JPEG", pixels, [cv2.IMWRITE_JPEG_QUALITY, 100, cv2.IMWRITE_JPEG_PROGRESSIVE, 1])
        Path("misnamed.jpg").write_bytes(Path("alpha.png").read_bytes())
        for name, tolerance in (("deep.png", 0), ("alpha.png", 0), ("misnamed.jpg", 0), ("P.JPEG", 6)):
            with self.subTest(name):
                got = self.fed("uint8[1,32,48,3]", f"{name} --image-bgr")[0]
                np.testing.assert_allclose(np.int32(got), pixels, rtol=0, atol=tolerance)
        cv2.imwrite("grey.png", pixels[..., 1])
        np.testing.assert_array_equal(self.fed("uint8[3,32,48]", "grey.png"), 3 * [pixels[..., 1]])

    def test_fits(self):
        cv2.imwrite("p.png", pixels := gradient(64, 128))
        small = cv2.resize(pixels, (32, 16), interpolation=cv2.INTER_AREA)
        wanted = {
            "stretch": cv2.resize(pixels, (32, 32), interpolation=cv2.INTER_AREA),
            "crop": cv2.resize(pixels[:, 32:96], (32, 32), interpolation=cv2.INTER_AREA),
            "pad": np.pad(small, ((8, 8), (0, 0), (0, 0)), constant_values=114),
        }
        for fit, want in wanted.items():
            with self.subTest(fit):
                got = self.fed("uint8[32,32,3]", f"p.png --image-bgr --image-fit {fit}")
                np.testing.assert_allclose(np.int32(got), want, rtol=0, atol=2)

    def test_bad_pictures_are_named(self):
        save("m.onnx", "(float[1,3,8,8] x) => (float[1,3,8,8] y) { y = Neg(x) }")
        for name in ("cut.png", "cut.jpg"):
            cv2.imwrite(name, np.uint8(abs(normal(64, 64, 3)) * 50))
            Path(name).write_bytes(Path(name).read_bytes()[:1500])
        Path("empty.png").touch()
        Path("page.jpg").write_text("<!DOCTYPE html><html>")
        for name in ("cut.png", "cut.jpg", "empty.png", "page.jpg"):
            self.assertIn(name, self.expect(2, f"run m.onnx --input {name}"))
        save("flat.onnx", "(float[1,8] x) => (float[1,8] y) { y = Neg(x) }")
        self.assertIn("no image", self.expect(2, "run flat.onnx --input cut.png"))

    def test_a_folder_is_one_sample_for_each_picture(self):
        save("m.onnx", "(float[1,3,8,8] x) => (float[1,3,8,8] y) { y = Neg(x) }")
        for folder in ("photos/cats", "photos/dogs"):
            Path(folder).mkdir(parents=True)
            for name in ("a.jpg", "b.png", "._a.jpg"):
                cv2.imwrite(f"{folder}/{name}", gradient(20, 30))
            Path(folder, "Thumbs.db").touch()
        report = self.report(0, "verify m.onnx m.onnx --input photos --metrics")
        self.assertEqual(report["accuracy"]["samples"], 4)


class Stacks(InFolder):
    def setUp(self):
        super().setUp()
        save("m.onnx", "(float[1,3] x, float[1,3] z) => (float[1,3] y) { y = Add(x, z) }")

    def test_each_row_is_a_sample(self):
        for shape in ((5, 3), (5, 1, 3)):
            np.savez("s.npz", x=normal(*shape), z=np.float64(normal(*shape)))
            report = self.report(0, "verify m.onnx m.onnx --input s.npz --metrics")
            self.assertEqual(report["accuracy"]["samples"], 5)

    def test_the_last_row_counts(self):
        save("b.onnx", "(float[1,3] x, float[1,3] z) => (float[1,3] y) { a = Abs(x)  y = Add(a, z) }")
        np.save("x.npy", np.float32(4 * [[1, 2, 3]] + [[1, -2, 3]]))
        self.assertIn("x.npy[4]", self.expect(1, "verify m.onnx b.onnx --input x=x.npy"))

    def test_a_folder_for_each_input_gives_pairs(self):
        for name in ("x", "z"):
            Path(name).mkdir()
            for number in range(3):
                np.save(f"{name}/{number}.npy", np.full((1, 3), number, np.float32))
        save("b.onnx", "(float[1,3] x, float[1,3] z) => (float[1,3] y) { y = Add(x, x) }")
        self.expect(0, "verify m.onnx b.onnx --input x=x --input z=z")
        Path("z/2.npy").unlink()
        self.assertIn("2 samples, but another one 3", self.expect(2, "verify m.onnx b.onnx --input x=x --input z=z"))

    def test_a_missing_folder_is_named(self):
        self.assertIn("samples: there is no such file or folder", self.expect(2, "run m.onnx --input samples"))

    def test_unequal_stacks_are_refused(self):
        np.savez("s.npz", x=normal(5, 3), z=normal(4, 3))
        self.assertIn("is given 4 samples, but another one 5", self.expect(2, "verify m.onnx m.onnx --input s.npz"))


if __name__ == "__main__":
    unittest.main()
