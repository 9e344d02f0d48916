"""The scales that light microscopy can have, in micrometres per pixel."""

FINEST_MPP, COARSEST_MPP = 0.02, 50
MPP_RANGE = f"from {FINEST_MPP} to {COARSEST_MPP}"


def is_plausible(mpp: float) -> bool:
    return FINEST_MPP <= mpp <= COARSEST_MPP
