"""Each patch's uncertainty as a Parametric Map."""

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from histoloop.exchange.dicom_values import SCHEME
from histoloop_server.hospital.dicom.grid import Grid
from histoloop_server.hospital.dicom.identity import instance_arguments
from histoloop_server.hospital.records import Patches, Result

_STEPS = 1000


def uncertainty_map(grid: Grid, result: Result, patches: Patches) -> hd.pm.ParametricMap:
    """A stored 0 is padding, where there is no patch, so that glass is not taken for certainty."""
    stored = np.nan_to_num(np.rint(patches.uncertainty.clip(0, 1) * _STEPS) + 1).astype(np.uint16)
    mapping = hd.pm.RealWorldValueMapping(
        lut_label="UNCERTAINTY",
        lut_explanation="Uncertainty from 0 to 1; negative where there is no patch",
        unit=codes.UCUM.NoUnits,
        value_range=(0, _STEPS + 1),
        slope=1 / _STEPS,
        intercept=-1 / _STEPS,
        quantity_definition=Code("uncertainty", SCHEME, "Uncertainty of the model"),
    )
    image = hd.pm.ParametricMap(
        pixel_array=grid.painted(patches.rectangles, stored),
        contains_recognizable_visual_features=False,
        real_world_value_mappings=[mapping],
        voi_lut_transformations=[hd.VOILUTTransformation(window_center=_STEPS / 2 + 1, window_width=_STEPS + 2)],
        content_label="UNCERTAINTY",
        **grid.image_arguments(),
        **instance_arguments(result, "Uncertainty", 9003),
    )
    image.add_new("PixelPaddingValue", "US", 0)
    return image
