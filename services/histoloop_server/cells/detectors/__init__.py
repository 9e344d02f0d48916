"""Networks that find, outline and classify nuclei, and their training."""

from histoloop_server.cells.detectors.catalogue import check
from histoloop_server.cells.detectors.trained import TrainedDetector
from histoloop_server.cells.detectors.training import make_trainer

__all__ = ["TrainedDetector", "check", "make_trainer"]
