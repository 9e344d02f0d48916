"""Batch normalisation folded into the convolution before it, which saves a pass over every map."""

from copy import deepcopy
from itertools import pairwise

import torch
from torch import nn

from histoloop_server.cells.detectors.detector import Detector


@torch.no_grad()
def fused(detector: Detector) -> Detector:
    """Of one that is in evaluation mode. A backbone that does not run its layers in their order stays as it is."""
    copy = deepcopy(detector)
    for parent in list(copy.modules()):
        for (first, convolution), (second, norm) in pairwise(list(parent.named_children())):
            if type(convolution) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                if convolution.out_channels != norm.num_features:
                    continue
                setattr(parent, first, nn.utils.fuse_conv_bn_eval(convolution, norm))
                setattr(parent, second, nn.Identity())
    probe = torch.arange(3 * 64 * 64, device=detector.device).view(1, 3, 64, 64).sin().abs()
    pairs = zip(detector.body(probe), copy.body(probe), strict=True)
    return copy if all((before - after).norm() <= 1e-3 * before.norm() for before, after in pairs) else detector
