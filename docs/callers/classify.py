"""python classify.py int8.onnx IMAGE...   The file must have export.input: uint8."""

import json
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
card = json.loads(session.get_modelmeta().custom_metadata_map["qat_train.model"])
steps = card["preprocessing"]
rows, columns = np.broadcast_to(steps["image_size"], 2).tolist()
tall, wide = np.broadcast_to(steps["resize_size"], 2).tolist()
mode, channels = steps.get("crop_mode", "center"), steps.get("channels", "rgb")
if mode == "border" or tall < rows or wide < columns:
    sys.exit("this model's images are padded, which this caller does not do")

for path in sys.argv[2:]:
    image: Image.Image = Image.open(path)
    image = (ImageOps.exif_transpose(image) if steps.get("exif_rotation") else image).convert("RGB")
    width = wide if mode == "squash" else max(wide, tall * image.width // image.height)
    height = tall if mode == "squash" else max(tall, wide * image.height // image.width)
    image = image.resize((width, height), Image.Resampling[steps["interpolation"].upper()])
    left, top = round((width - columns) / 2), round((height - rows) / 2)
    image = image.crop((left, top, left + columns, top + rows))
    pixels = np.atleast_3d(np.asarray(image.convert("L" if channels == "grey" else "RGB")))
    pixels = pixels[..., ::-1].copy() if channels == "bgr" else pixels
    (logits,) = session.run(None, {"images": pixels[None]})
    print(path, card["class_names"][logits.argmax()], sep="\t")
