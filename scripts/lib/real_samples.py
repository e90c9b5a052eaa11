"""Inputs like those that the trained models were made for. The two halves share no photo and no sentence."""

from pydoc_data.topics import topics
from typing import Any

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageFont
from published_models import Feed
from tokenizers import Tokenizer

PHOTOS = (
    ("astronaut", "coffee", "coins", "gravel", "horse", "hubble_deep_field", "immunohistochemistry", "moon", "page"),
    ("brick", "camera", "chelsea", "grass", "rocket"),
)


def as_planes(picture: Any, mean: Any, deviation: Any) -> Any:
    pixels = (np.asarray(picture.convert("RGB")) / 255 - mean) / deviation
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def photo_crops(half: int, count: int) -> list[Any]:
    numbers = np.random.default_rng(half)
    photos = [Image.fromarray(getattr(skimage.data, name)()) for name in PHOTOS[half]]
    crops = []
    for index in range(count):
        photo = photos[index % len(photos)]
        side = int(numbers.integers(min(photo.size) // 2, min(photo.size)))
        x, y = (int(numbers.integers(0, size - side)) for size in photo.size)
        crop = photo.crop((x, y, x + side, y + side)).resize((224, 224))
        crops.append(as_planes(crop, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    return crops


def passages(half: int, count: int, length: int) -> list[str]:
    """From Python's language reference."""
    words = [word for text in list(topics.values())[half::2] for word in text.split() if word.strip(".,").isalpha()]
    return [" ".join(words[start : start + length]) for start in range(0, len(words), len(words) // (count + 2))][
        :count
    ]


def printed_lines(half: int, count: int) -> list[Any]:
    lines = []
    for index, text in enumerate(passages(half, count, 4)):
        line = Image.new("L", (320, 48), 255 - 10 * (index % 8))
        ImageDraw.Draw(line).text((4, 6), text, 20 * (index % 3), ImageFont.load_default(22 + index % 11))
        lines.append(as_planes(line, 0.5, 0.5))
    return lines


def samples_for(model: str, names: list[str], half: int, count: int) -> list[Feed]:
    if "input_ids" not in names:
        return [{names[0]: each} for each in (printed_lines if "_rec" in model else photo_crops)(half, count)]
    tokenizer = Tokenizer.from_pretrained("google-bert/bert-base-uncased").compile()
    encoded = [list(tokenizer.encode(text).ids) for text in passages(half, count, 128)]
    rows = [np.array([ids[:127] + ids[-1:]]) for ids in encoded]
    feeds = [{"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids} for ids in rows]
    return [{name: feed[name] for name in names} for feed in feeds]
