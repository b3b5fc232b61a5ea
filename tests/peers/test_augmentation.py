"""data.augment, against torchvision's transforms: each result, and how often each is drawn."""

import collections

import numpy as np
import pytest
import torch
from augmentations import outcomes, photograph, planar
from jobs import Job, at_step, command
from outcomes import differences, four_phases
from support import MEAN, make_recipe, read_tensors, refusal, run_program, train, write_recipe
from torch.nn import functional
from torchvision.transforms import v2

SIDE = 32
PICTURES = [np.asarray(photograph(SIDE, SIDE, seed)) for seed in range(4)]


def augmented(folder, epochs, pictures=1, size=(SIDE, SIDE), **augment):
    """Each picture is a class, neither cropped nor flipped. Images are steps x N x C x H x W."""
    for split in ("train", "val"):
        for label in range(pictures):
            (folder / split / str(label)).mkdir(parents=True, exist_ok=True)
            photograph(*size[::-1], label).save(folder / split / str(label) / "0.png")
    data = {"crop_scale": [1, 1], "crop_ratio": [1, 1], "flip_probability": 0, "augment": augment}
    (folder / "classes.txt").write_text("\n".join(map(str, range(pictures + 1))))
    data |= {"classes": "classes.txt", "head": "subset", "image_size": size}
    recipe = make_recipe(
        folder, data=data | {"batch_size": pictures}, training={"label_smoothing": 0.1}
    )
    run_program(
        "qat-dump-augmented", write_recipe(folder / "r.yaml", recipe), epochs, folder / "out"
    )
    steps = read_tensors(folder / "out")
    return steps | {"images": steps["images"].permute(0, 1, 4, 2, 3)}


def nearest(images, candidates):
    """The mean error in levels, and the position, of each image's nearest candidate."""
    distances = torch.cdist(
        images.flatten(1).float(), torch.stack(candidates).flatten(1).float(), 1
    )
    return (distances / images[0].numel()).min(1)


def are_alike(first, second):
    """Kolmogorov and Smirnov's test, which two samples of one distribution fail once in 10^4."""
    first, second = np.sort(first), np.sort(second)
    values = np.concatenate([first, second])
    shares = [np.searchsorted(sample, values, "right") / len(sample) for sample in (first, second)]
    return np.abs(shares[0] - shares[1]).max() < 2.23 * np.sqrt(1 / len(first) + 1 / len(second))


def changes(images):
    """Two numbers an image, which most operations, magnitudes and signs move."""
    moved = images.float() - planar(PICTURES[0])
    return moved.abs().mean((1, 2, 3)).round(), moved[:, :, : SIDE // 2].mean((1, 2, 3)).round()


def torchvisions(transform, count):
    torch.manual_seed(0)
    return torch.stack([transform(planar(PICTURES[0])) for _ in range(count)])


def test_the_edits_of_an_oblong_input_are_torchvisions(tmp_path):
    steps = augmented(tmp_path, 200, size=(20, 36), policy="trivial")
    candidates = outcomes(planar(np.asarray(photograph(36, 20, 0))), "trivial")
    errors, _ = nearest(steps["images"][:, 0], [image for _, _, image in candidates])
    assert errors.max() < 0.35


def test_trivial_augment_is_torchvisions(tmp_path):
    images = augmented(tmp_path, 2000, policy="trivial")["images"][:, 0]
    names, _, candidates = zip(*outcomes(planar(PICTURES[0]), "trivial"), strict=True)
    errors, positions = nearest(images, candidates)
    # OpenCV places the samples of a warp to 1/32 of a pixel.
    assert errors.max() < 0.3
    for error, position in zip(errors, positions, strict=True):
        assert error < 0.02 or names[position] in ("ShearX", "ShearY", "Rotate"), names[position]
    assert len(collections.Counter(names[position] for position in positions)) == 14
    theirs = torchvisions(v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR), 2000)
    assert all(map(are_alike, changes(images), changes(theirs)))


@pytest.mark.parametrize("magnitude", [9, 30])
def test_rand_augment_is_torchvisions(magnitude, tmp_path):
    images = augmented(tmp_path, 1000, policy="rand", magnitude=magnitude)["images"][:, 0]
    once = [result for _, _, result in outcomes(planar(PICTURES[0]), "rand", magnitude)]
    twice = [result for image in once for _, _, result in outcomes(image, "rand", magnitude)]
    # A second operation, such as equalizing, can stretch the first one's rounding.
    errors = nearest(images, twice).values
    assert errors.mean() < 0.1
    assert errors.max() < 1.5
    transform = v2.RandAugment(magnitude=magnitude, interpolation=v2.InterpolationMode.BILINEAR)
    assert all(map(are_alike, changes(images), changes(torchvisions(transform, 1000))))


def boxes_of(changed):
    """Top, left, height and width of each mask, which must be a full box."""
    rows, columns = changed.any(2), changed.any(1)
    assert torch.equal(changed, rows[:, :, None] & columns[:, None, :])
    return rows.int().argmax(1), columns.int().argmax(1), rows.sum(1), columns.sum(1)


def test_erasing_is_torchvisions(tmp_path):
    images = augmented(tmp_path, 1500, erase=0.7)["images"][:, 0]
    colour = (torch.tensor(MEAN) * 255).round().byte()
    theirs = torchvisions(v2.RandomErasing(0.7, value=colour.tolist()), 1500)
    masks = [(each != planar(PICTURES[0])).any(1) for each in (images, theirs)]
    assert (images.permute(0, 2, 3, 1)[masks[0]] == colour).all()
    assert all(map(are_alike, *map(boxes_of, masks)))


def check_mixed(steps, transform, parameters_of):
    """torchvision mixes each image with the one before it, which in a pair is the other."""
    pictures = torch.stack([planar(picture) for picture in PICTURES]).float()
    for step, labels in enumerate(steps["labels"]):
        share = steps["shares"][step, 0].item()
        parameters = parameters_of(step, 1 - share) | {"batch_size": 2}
        images, targets = [], []
        for pair in labels.split(2):
            images.append(transform.transform(pictures[pair], parameters | {"labels": pair}))
            targets.append(transform.transform(pair, parameters | {"labels": pair}))
        assert (steps["images"][step] - torch.cat(images)).abs().max() <= 0.5001
        logits = steps["logits"][step].requires_grad_()
        loss = functional.cross_entropy(
            logits, torch.cat(targets), reduction="sum", label_smoothing=0.1
        )
        torch.testing.assert_close(steps["loss"][step], loss)
        torch.testing.assert_close(steps["gradient"][step], torch.autograd.grad(loss, logits)[0])


def drawn_by(transform, count):
    torch.manual_seed(0)
    return [transform.make_params([torch.zeros(2, 3, SIDE, SIDE)]) for _ in range(count)]


@pytest.mark.parametrize("alpha", [0.2, 3.0])
def test_mixup_is_torchvisions(alpha, tmp_path):
    steps = augmented(tmp_path, 1000, 4, mixup=alpha)
    transform = v2.MixUp(alpha=alpha, num_classes=4)
    check_mixed(steps, transform, lambda _, own: {"lam": own})
    theirs = np.array([parameters["lam"] for parameters in drawn_by(transform, 1000)])
    assert are_alike((1 - steps["shares"][:, 0].double().numpy()).round(3), theirs.round(3))


def test_cutmix_is_torchvisions(tmp_path):
    steps = augmented(tmp_path, 1000, 4, cutmix=1)
    before = torch.stack([planar(PICTURES[label]) for label in steps["labels"][:, 0]])
    top, left, height, width = boxes_of((steps["images"][:, 0] != before).any(1))
    boxes = torch.stack([left, top, left + width, top + height], 1)
    torch.testing.assert_close(steps["shares"][:, 0], height * width / SIDE**2)
    transform = v2.CutMix(alpha=1.0, num_classes=4)
    check_mixed(
        steps, transform, lambda step, own: {"box": boxes[step].tolist(), "lam_adjusted": own}
    )
    theirs = torch.tensor([parameters["box"] for parameters in drawn_by(transform, 1000)])
    theirs[(theirs[:, :2] == theirs[:, 2:]).any(1)] = 0
    assert all(map(are_alike, boxes.T, theirs.T))


def test_repeats_fill_a_step_with_fewer_images_that_differ(tmp_path):
    steps = augmented(tmp_path, 20, 4, repeats=2, erase=1)
    assert torch.equal(steps["labels"][:, :2], steps["labels"][:, 2:])
    assert (steps["images"][:, :2] != steps["images"][:, 2:]).flatten(2).any(2).all()


def test_a_stopped_run_resumes_with_the_same_mixes_and_may_not_change_them(images, tmp_path):
    recipe = four_phases(images, checkpoint_every_s=0)
    recipe["data"]["augment"] = {"policy": "rand", "erase": 0.3, "mixup": 0.2, "cutmix": 1}
    arguments = command(tmp_path / "broken", recipe)
    with Job(arguments, hold_at=at_step(6)) as job:
        job.wait_for(at_step(6))
        job.kill()
    assert "data.augment" in refusal(*arguments[1:], "--set", "data.augment.mixup=0.3")
    resumed = train(tmp_path / "broken", recipe).output
    assert differences(resumed, train(tmp_path / "whole", recipe).output) == []
