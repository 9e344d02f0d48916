"""LazySlide's side of ingest_speed. It runs in the peers' environment, and prints one line of JSON."""

import json
import sys
import tempfile
import time
from pathlib import Path

import lazyslide as zs
import numpy as np
import torch
from lazyslide.tools._features import load_models
from PIL import Image
from wsidata import open_wsi

MODEL = "resnet18"


def slide(path: str, workers: str) -> dict[str, float]:
    model, _ = load_models(model_name=MODEL)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        wsi = open_wsi(path, store=str(Path(folder, "slide.zarr")))
        zs.pp.find_tissues(wsi)
        zs.pp.tile_tissues(wsi, 224, mpp=0.5)
        zs.tl.feature_extraction(wsi, model, model_name=MODEL, num_workers=int(workers), device="cpu", pbar=False)
        wsi.write()
        return {"patches": len(wsi.shapes["tiles"]), "seconds": time.perf_counter() - start}


def tiles(listing: str, target: str) -> dict[str, float]:
    model, _ = load_models(model_name=MODEL)
    transform, files = model.get_transform(), json.loads(Path(listing).read_text())
    batches = []
    with torch.inference_mode():
        for start in range(0, len(files), 32):
            pictures = [transform(np.array(Image.open(file).convert("RGB"))) for file in files[start : start + 32]]
            batches.append(np.asarray(model.encode_image(torch.stack(pictures))))
    np.save(target, np.concatenate(batches))
    return {"patches": len(files)}


if __name__ == "__main__":
    print(json.dumps({"slide": slide, "tiles": tiles}[sys.argv[1]](*sys.argv[2:])))
