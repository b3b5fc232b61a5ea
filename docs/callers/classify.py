"""python classify.py int8.onnx IMAGE...   The file must have export.input: uint8."""

import json
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
card = json.loads(session.get_modelmeta().custom_metadata_map["qat_train.model"])
steps = card["preprocessing"]
size, side, mode = steps["image_size"], steps["resize_size"], steps.get("crop_mode", "center")
if mode == "border" or side < size:
    sys.exit("this model's images are padded, which this caller does not do")

for path in sys.argv[2:]:
    image: Image.Image = Image.open(path)
    image = (ImageOps.exif_transpose(image) if steps.get("exif_rotation") else image).convert("RGB")
    width, height = (side if mode == "squash" else side * n // min(image.size) for n in image.size)
    image = image.resize((width, height), Image.Resampling[steps["interpolation"].upper()])
    left, top = round((width - size) / 2), round((height - size) / 2)
    pixels = np.asarray(image.crop((left, top, left + size, top + size)))
    (logits,) = session.run(None, {"images": pixels[None]})
    print(path, card["class_names"][logits.argmax()], sep="\t")
