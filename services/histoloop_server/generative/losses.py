"""The CVAE-GAN's six losses, each averaged over the batch. x_r is a reconstruction and x_p a sample from the prior."""

import torch
from torch.nn import functional

Tensor = torch.Tensor


def classification(logits: Tensor, targets: Tensor) -> Tensor:
    """L_C = −ln M(y|x)"""
    return functional.cross_entropy(logits, targets)


def discrimination(real: Tensor, reconstructed: Tensor, sampled: Tensor) -> Tensor:
    """L_D = −ln D(x) − ln(1 − D(x_r)) − ln(1 − D(x_p)), from logits."""
    return (functional.softplus(-real) + functional.softplus(reconstructed) + functional.softplus(sampled)).mean()


def divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """L_KL = KL(q(z|x,y) ‖ N(0, I))"""
    return (mean**2 + log_variance.exp() - log_variance - 1).sum() / (2 * len(mean))


def reconstruction(*differences: Tensor) -> Tensor:
    """L_G = ½(‖x − x_r‖² + ‖f_D(x) − f_D(x_r)‖² + ‖f_M(x) − f_M(x_r)‖²), from those differences."""
    return torch.stack([(each**2).sum() / (2 * len(each)) for each in differences]).sum()


def feature_matching(real: Tensor, sampled: Tensor) -> Tensor:
    """L_GD = ½‖mean f_D(x) − mean f_D(x_p)‖²"""
    return ((real - sampled).mean(dim=0) ** 2).sum() / 2


def class_feature_matching(real: Tensor, sampled: Tensor, targets: Tensor) -> Tensor:
    """L_GC = ½ Σ_c ‖mean_{y=c} f_M(x) − mean_{y=c} f_M(x_p)‖², over the batch's classes."""
    members = (targets[:, None] == targets).to(real.dtype)
    sizes = members.sum(dim=1, keepdim=True)
    # Each member has its class's difference, so each counts for its share.
    return torch.sum((members @ (real - sampled) / sizes) ** 2 / sizes) / 2
