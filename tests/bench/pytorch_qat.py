"""PyTorch's eager QAT with torchvision's recipe, on the weights and images of a qat-train run."""

import itertools
import json
from pathlib import Path

import torch
import torchvision
from PIL import Image, ImageOps
from safetensors import safe_open
from safetensors.torch import load_file
from torch.ao import quantization
from torch.ao.nn.intrinsic.qat import freeze_bn_stats
from torch.utils.data import DataLoader
from torchvision import transforms

# The recipe converges in about ten epochs. Batch norm moves for four of them, and ranges for five.
LIVE_NORM_SHARE, LIVE_RANGE_SHARE = 0.4, 0.5
RATES_AND_DECAYS = {"mobilenet_v3_large": (1e-3, 1e-5)}
USUAL_RATE_AND_DECAY = (1e-4, 1e-4)


def read_upright(path):
    with Image.open(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return image.convert("RGB")


class Images(torchvision.datasets.ImageFolder):
    """Labelled by the model's classes, of which the folder may lack some."""

    def __init__(self, folder, classes, transform, exif_rotation):
        self.given_classes = classes
        super().__init__(folder, transform)
        if exif_rotation:
            self.loader = read_upright

    def find_classes(self, directory):
        names = enumerate(self.given_classes)
        labels = {name: label for label, name in names if (Path(directory) / name).is_dir()}
        return list(labels), labels


class Peer:
    """`recipe` has all its defaults, and `float_file` is a float.safetensors from it."""

    def __init__(self, recipe, float_file, workers=0):
        self.recipe, self.data, self.workers = recipe, recipe["data"], workers
        self.weights = load_file(float_file)
        with safe_open(float_file, "pt") as file:
            self.classes = json.loads(file.metadata()["qat_train.model"])["class_names"]
        self.interpolation = transforms.InterpolationMode(self.data["interpolation"])

    def build(self, family):
        options = self.recipe["model"]
        width = {"width_mult": options["width"]} if options["width"] != 1 else {}
        model = getattr(family, options["name"])(num_classes=len(self.classes), **width)
        if options["stem"] == "small":
            if not hasattr(model, "features"):
                raise SystemExit("the peer has a small stem only for MobileNets")
            model.features[0][0].stride = (1, 1)
        model.load_state_dict(self.weights)
        return model

    def batches(self, split, steps, **options):
        steps += [transforms.ToTensor(), transforms.Normalize(self.data["mean"], self.data["std"])]
        folder = Path(self.data["root"]) / (self.data[split] or split)
        images = Images(folder, self.classes, transforms.Compose(steps), self.data["exif_rotation"])
        return DataLoader(images, num_workers=self.workers, **options)

    def validation_batches(self):
        resize = transforms.Resize(self.data["resize_size"], self.interpolation)
        crop = transforms.CenterCrop(self.data["image_size"])
        return self.batches("val", [resize, crop], batch_size=32)

    def training_batches(self):
        data = self.data
        crop = transforms.RandomResizedCrop(
            data["image_size"], data["crop_scale"], data["crop_ratio"], self.interpolation
        )
        flip = transforms.RandomHorizontalFlip(data["flip_probability"])
        size = (
            data.get("global_batch_size")
            or data["batch_size"] * self.recipe["training"]["accumulation"]
        )
        epoch = self.batches("train", [crop, flip], batch_size=size, shuffle=True, drop_last=True)
        return itertools.chain.from_iterable(itertools.repeat(epoch))

    def float_model(self, quantizable):
        """The quantizable MobileNetV2, which PyTorch's QAT starts from, has no ReLU6."""
        family = torchvision.models.quantization if quantizable else torchvision.models
        return self.build(family).eval().to(memory_format=torch.channels_last)

    def int8_model(self, variant, steps, seed):
        backend, _, frozen = variant.partition("-")
        torch.manual_seed(seed)
        torch.backends.quantized.engine = backend
        device = "cuda" if torch.cuda.is_available() else "cpu"
        model = self.build(torchvision.models.quantization)
        model.fuse_model(is_qat=True)
        model.qconfig = quantization.get_default_qat_qconfig(backend)
        quantization.prepare_qat(model.train(), inplace=True)
        model.to(device, memory_format=torch.channels_last)
        rate, decay = RATES_AND_DECAYS.get(self.recipe["model"]["name"], USUAL_RATE_AND_DECAY)
        optimizer = torch.optim.SGD(model.parameters(), rate, momentum=0.9, weight_decay=decay)
        for step, (images, labels) in enumerate(itertools.islice(self.training_batches(), steps)):
            if frozen or step >= LIVE_NORM_SHARE * steps:
                model.apply(freeze_bn_stats)
            if step >= LIVE_RANGE_SHARE * steps:
                model.apply(quantization.disable_observer)
            optimizer.zero_grad()
            logits = model(images.to(device, memory_format=torch.channels_last))
            torch.nn.functional.cross_entropy(logits, labels.to(device)).backward()
            optimizer.step()
        return quantization.convert(model.eval().cpu())
