"""torchvision's ops, against their definitions. Installing it would replace the pinned PyTorch."""

import itertools
import math

import pytest
import torch
from exporting import exported
from judges import load_with_coremltools
from torch.nn import functional as F

import aneroid


def overlap(a, b):
    shared = (torch.min(a[2:], b[2:]) - torch.max(a[:2], b[:2])).clamp(min=0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


@torch.library.custom_op("torchvision::nms", mutates_args=())
def nms(dets: torch.Tensor, scores: torch.Tensor, iou_threshold: float) -> torch.Tensor:
    kept = []
    for i in scores.argsort(descending=True).tolist():
        if all(overlap(dets[i], dets[k]) <= iou_threshold for k in kept):
            kept.append(i)
    return torch.tensor(kept, dtype=torch.int64)


@nms.register_fake
def _(dets, *_):
    return dets.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def between_pixels(image, y, x, padding):
    grid = torch.tensor([(x + 0.5) / image.shape[2], (y + 0.5) / image.shape[1]]) * 2 - 1
    return F.grid_sample(image[None], grid.view(1, 1, 1, 2), "bilinear", padding, False).flatten()


@torch.library.custom_op("torchvision::roi_align", mutates_args=())
def roi_align(
    input: torch.Tensor,
    rois: torch.Tensor,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    aligned: bool,
) -> torch.Tensor:
    def places(start, end, bins):
        start, end = (edge * spatial_scale - 0.5 * aligned for edge in (start, end))
        size = (end - start if aligned else max(end - start, 1)) / bins
        count = sampling_ratio if sampling_ratio > 0 else math.ceil(size)
        return [[start + (b + (k + 0.5) / count) * size for k in range(count)] for b in range(bins)]

    result = torch.zeros(len(rois), input.shape[1], pooled_height, pooled_width)
    for n, (image, left, top, right, bottom) in enumerate(rois.tolist()):
        rows, columns = places(top, bottom, pooled_height), places(left, right, pooled_width)
        for (i, ys), (j, xs) in itertools.product(enumerate(rows), enumerate(columns)):
            for y, x in itertools.product(ys, xs):
                if -1 <= y <= input.shape[2] and -1 <= x <= input.shape[3]:
                    sample = between_pixels(input[int(image)], y, x, "border")
                    result[n, :, i, j] += sample / (len(ys) * len(xs))
    return result


@roi_align.register_fake
def _(image, rois, _scale, height, width, *_):
    return image.new_empty(rois.shape[0], image.shape[1], height, width)


def compiled_result(tmp_path, function, inputs, **options):
    path = aneroid.compile(exported(function, inputs), inputs, tmp_path / "m.pte", **options).path
    load_with_coremltools(path)
    return torch.tensor(aneroid.run(path, inputs)[0])


@pytest.mark.parametrize("os", ["ios16", "ios18"])
def test_suppression_of_boxes_far_past_what_fp16_tells_apart(tmp_path, os):
    def function(boxes, scores):
        return nms(boxes[scores > 0.2] + 9000, scores[scores > 0.2], 0.3)

    torch.manual_seed(0)
    corners = torch.rand(40, 2) * 20
    inputs = (torch.cat([corners, corners + 3 + torch.rand(40, 2) * 9], 1), torch.rand(40))
    assert compiled_result(tmp_path, function, inputs, os=os).tolist() == function(*inputs).tolist()


@pytest.mark.parametrize(("ratio", "aligned"), [(2, False), (-1, True)])
def test_regions_of_several_images(tmp_path, ratio, aligned):
    def function(images, rois):
        return roi_align(images, rois, 0.5, 2, 3, ratio, aligned)

    torch.manual_seed(0)
    rois = torch.tensor([[1, 2.2, 1.5, 15, 9], [0, -7, -5, 30, 21], [1, 4, 4, 4.5, 5]])
    inputs = (torch.randn(2, 3, 6, 9), rois)
    given = compiled_result(tmp_path, function, inputs, precision="fp32")
    torch.testing.assert_close(given, function(*inputs), rtol=1e-4, atol=1e-5)
