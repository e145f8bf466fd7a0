"""Train the demo detector on generated pictures and export it beside this file.

    pip install torch && python -m trteval.synthetic.train

Everything is seeded and runs on one CPU thread. Nothing else in trteval imports PyTorch.
"""

import itertools
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from trteval.boxes import Floats
from trteval.data.images.letterbox import Letterbox, Size
from trteval.synthetic import MODEL_PATH
from trteval.synthetic.network import ANCHOR_SIDES, INPUT_SIDE, PER_CELL, STRIDES, Detector
from trteval.synthetic.pictures import NAMES, TRAINING_STREAM, draw_picture

STEPS, BATCH = 4000, 16
ANCHOR_REACH = 2.2  # an anchor answers for boxes within this factor of its side


def make_batch(step: int) -> tuple[Tensor, Tensor]:
    """Fresh pictures, and a row (picture, anchor, class, x1, y1, x2, y2) for each assignment."""
    pixels = np.empty((BATCH, INPUT_SIDE, INPUT_SIDE, 3), np.uint8)
    targets = {}
    for slot in range(BATCH):
        picture = draw_picture(TRAINING_STREAM, step * BATCH + slot)
        height, width = picture.bgr.shape[:2]
        letterbox = Letterbox.fit(Size(width, height), Size(INPUT_SIDE, INPUT_SIDE))
        letterbox.paint(picture.bgr, pixels[slot])
        boxes = picture.xyxy * (letterbox.gain * 2) + letterbox.margin * 2
        for box, class_id in zip(boxes, picture.class_id, strict=True):
            for anchor in responsible_anchors(box):
                targets[slot, anchor] = [slot, anchor, class_id, *box]
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    return images, torch.tensor(list(targets.values()), dtype=torch.float32)


def responsible_anchors(xyxy: Floats) -> list[int]:
    """Output rows of a fitting size, in the box's own cell and its two nearest neighbours."""
    x1, y1, x2, y2 = xyxy.tolist()
    shorter, longer = sorted([x2 - x1, y2 - y1])
    found, first_row = [], 0
    for stride, sides in zip(STRIDES, ANCHOR_SIDES, strict=True):
        side = INPUT_SIDE // stride
        x, y = (x1 + x2) / 2 / stride, (y1 + y2) / 2 / stride
        across, down = (1 if x % 1 > 0.5 else -1), (1 if y % 1 > 0.5 else -1)
        cells = [(int(x), int(y)), (int(x) + across, int(y)), (int(x), int(y) + down)]
        for (anchor, length), (column, row) in itertools.product(enumerate(sides), cells):
            fits = max(longer / length, length / shorter) < ANCHOR_REACH
            if fits and 0 <= column < side and 0 <= row < side:
                found.append(first_row + (anchor * side + row) * side + column)
        first_row += PER_CELL * side * side
    return found


def loss_of(detector: Detector, images: Tensor, targets: Tensor) -> Tensor:
    """Generalised IoU on boxes; cross-entropy on classes, and on objectness against the IoU."""
    levels = detector.logits(images)
    logits = torch.cat([level.flatten(1, 3) for level in levels], 1)
    slot, anchor, class_id = targets[:, :3].long().T
    centre, size = detector.decode(levels)[slot, anchor, :4].split(2, 1)
    low, high = centre - size / 2, centre + size / 2
    true_low, true_high = targets[:, 3:].split(2, 1)

    overlap = (high.minimum(true_high) - low.maximum(true_low)).clamp(min=0).prod(1)
    union = size.prod(1) + (true_high - true_low).prod(1) - overlap
    hull = (high.maximum(true_high) - low.minimum(true_low)).prod(1)
    iou = overlap / union
    objectness = torch.zeros(logits.shape[:2])
    objectness[slot, anchor] = iou.detach()

    box_loss = (1 - iou + (hull - union) / hull).mean()
    object_loss = cross_entropy(logits[..., 4], objectness, reduction="sum") / len(targets)
    class_loss = cross_entropy(logits[slot, anchor, 5:], torch.eye(len(NAMES))[class_id])
    return 3 * box_loss + object_loss + 4 * class_loss


def train() -> Detector:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    detector: Detector = Detector(len(NAMES)).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(detector.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, STEPS, pct_start=0.08)
    for step in range(STEPS):
        loss = loss_of(detector, *make_batch(step))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step} of {STEPS}: loss {loss.item():.3f}", flush=True)
    return detector


def export(detector: Detector, path: Path) -> None:
    torch.onnx.export(
        detector.eval(),
        (torch.zeros(1, 3, INPUT_SIDE, INPUT_SIDE),),
        path,
        input_names=["images"],
        output_names=["output0"],
        dynamic_axes={"images": {0: "batch"}, "output0": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load(path)
    metadata = {"stride": str(max(STRIDES)), "names": str(dict(enumerate(NAMES)))}
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)


if __name__ == "__main__":
    export(train(), MODEL_PATH)
