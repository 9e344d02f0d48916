"""Runs a bundle, on CUDA where there is one.

On a CPU each call uses one thread, and callers keep the cores busy with a call each. That is faster
than sharing a call among cores, and lets one thread read while another computes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histoloop.errors import SetupError
from histoloop_server.arrays import Floats, Pixels
from histoloop_server.features.encoders import texture
from histoloop_server.features.encoders.bundle import ONNX_MODEL, Manifest
from histoloop_server.features.encoders.synthetic import stained_pictures

# Two patches' activations stay in a core's cache. Winograd's larger weights need more patches to pay off.
_CPU_BATCH = 2
_WINOGRAD_BATCH = 16
_CUDA_BATCH = 64
_LARGEST_REWRITTEN_BYTES = 400_000_000


class Runtime(ABC):
    batch_size: int

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    def __call__(self, pixels: Pixels) -> Floats:
        """(patches, input_px, input_px, 3) -> (patches, dimensions). It is fastest with about `batch_size` patches."""
        return self._run(self.manifest.preprocessing(pixels)).astype(np.float32, copy=False)

    def reference(self) -> Floats:
        pictures = stained_pictures(2, self.manifest.preprocessing.input_px, seed=0)
        return np.concatenate([self(picture[None]) for picture in pictures])

    @abstractmethod
    def _run(self, batch: NDArray[Any]) -> Floats: ...


class OnnxRuntime(Runtime):
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        super().__init__(manifest)
        path = folder / ONNX_MODEL
        device = onnx_device()
        model: Path | bytes = path
        self.batch_size = _CUDA_BATCH if device == "cuda" else _CPU_BATCH
        if device == "cpu" and len(manifest.files) == 1 and path.stat().st_size < _LARGEST_REWRITTEN_BYTES:
            import onnx

            from histoloop_server.features.encoders import winograd

            if winograd.rewrite(graph := onnx.load(path)):
                model, self.batch_size = graph.SerializeToString(), _WINOGRAD_BATCH
        self._session = _session(model)
        self._input = self._session.get_inputs()[0]
        # Some files take one batch size only.
        self._fixed_batch = isinstance(self._input.shape[0], int)
        if self._fixed_batch:
            self.batch_size = self._input.shape[0]

    def signature(self) -> tuple[int, int | None]:
        """The rank of the file's own output, and its batch size if it takes only one."""
        side = self.manifest.preprocessing.input_px
        fed = self.manifest.preprocessing(np.zeros((self.batch_size, side, side, 3), np.uint8))
        return self._session.run(None, {self._input.name: fed})[0].ndim, self.batch_size if self._fixed_batch else None

    def _run(self, batch: NDArray[Any]) -> Floats:
        if self._fixed_batch and len(batch) > self.batch_size:
            return np.concatenate([self._run(batch[: self.batch_size]), self._run(batch[self.batch_size :])])
        fed = np.resize(batch, (self.batch_size, *batch.shape[1:])) if self._fixed_batch else batch
        output: Floats = self._session.run(None, {self._input.name: fed})[0][: len(batch)]
        if output.ndim == 3:
            return output[:, 0]
        return output.mean(axis=(2, 3), dtype=np.float32) if output.ndim == 4 else output


class TorchRuntime(Runtime):
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        from histoloop_server.features.encoders.networks import load_network
        from histoloop_server.networks.device import torch_device

        super().__init__(manifest)
        self._device = torch_device()
        self._network = load_network(folder, manifest.layers, manifest.model_args)[0].to(self._device)
        self.batch_size = _CUDA_BATCH if self._device.type == "cuda" else _CPU_BATCH

    def _run(self, batch: NDArray[Any]) -> Floats:
        import torch

        torch.set_num_threads(1)
        with torch.inference_mode():
            return np.asarray(self._network(torch.from_numpy(batch).to(self._device)).cpu().numpy())


class TextureRuntime(Runtime):
    batch_size = _CPU_BATCH

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        super().__init__(manifest)

    def _run(self, batch: NDArray[Any]) -> Floats:
        return np.stack([texture.describe(patch) for patch in batch])


RUNTIMES: dict[str, Callable[[Path, Manifest], Runtime]] = {
    "onnxruntime": OnnxRuntime,
    "torch": TorchRuntime,
    "numpy": TextureRuntime,
}


def load_runtime(folder: Path, manifest: Manifest) -> Runtime:
    """Refuses to embed with an encoder that computes something else here than where it was prepared."""
    runtime = RUNTIMES[manifest.runtime](folder, manifest)
    error = relative_error(runtime.reference(), np.array(manifest.reference))
    if not error < (0.1 if manifest.precision == "int8" else 0.02):
        raise SetupError(
            f"On this machine the encoder {manifest.name} differs by {error:.0%} from its stored reference, so new "
            "embeddings would not match the old. Use the machine that created the project, or a new project."
        )
    return runtime


def relative_error(actual: Floats, expected: Floats) -> float:
    return float(np.linalg.norm(actual - expected) / max(float(np.linalg.norm(expected)), 1e-12))


def onnx_device() -> str:
    """The GPU wheel lists CUDA on any machine and silently falls back, so only a real session tells."""
    import onnxruntime

    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        return "cpu"
    import onnx.parser

    onnxruntime.preload_dlls()
    trivial = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]> g (float x) => (float y) {y = Relu(x)}')
    return "cuda" if "CUDAExecutionProvider" in _session(trivial.SerializeToString()).get_providers() else "cpu"


def _session(model: Path | bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    providers = [name for name in onnxruntime.get_available_providers() if name.startswith(("CUDA", "CPU"))]
    return onnxruntime.InferenceSession(model, options, providers)
