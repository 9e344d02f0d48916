import http.server
import json
import os
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
import transformers
from onnx import helper, numpy_helper
from PIL import Image
from safetensors.torch import save_file

import histoloop
from histoloop_server.features.encoders import winograd
from histoloop_server.features.encoders.bundle import Choice
from histoloop_server.features.encoders.preparation import prepare
from histoloop_server.features.encoders.runtimes import load_runtime, relative_error
from histoloop_server.features.encoders.synthetic import stained_pictures
from tests import made

PICTURES = stained_pictures(3, 32, seed=9)


def embeddings(choice, pictures=PICTURES):
    runtime = load_runtime(*prepare(choice, ""))
    return np.concatenate(
        [runtime(pictures[i : i + runtime.batch_size]) for i in range(0, len(pictures), runtime.batch_size)]
    )


def normalised(mean, std):
    return torch.tensor((PICTURES / 255 - mean) / std, dtype=torch.float32).permute(0, 3, 1, 2)


def save_timm_model(folder):
    torch.manual_seed(0)
    model = timm.create_model("test_resnet").eval()
    settings = {
        "input_size": [3, 32, 32],
        "mean": [0.7, 0.6, 0.5],
        "std": [0.2, 0.3, 0.1],
        "classifier": "fc",
    }
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"architecture": "test_resnet", "pretrained_cfg": settings}))
    save_file(model.state_dict(), folder / "model.safetensors")
    with torch.no_grad():
        return model.forward_head(model.forward_features(normalised(settings["mean"], settings["std"])), True).numpy()


@pytest.mark.parametrize("variant", [{"batch": 1}, {"batch": 2}, {"layout": "nhwc"}])
def test_onnx_files_of_any_batch_size_and_layout_agree(tmp_path, encoder, variant):
    other = made.write_encoder(tmp_path, **variant)
    np.testing.assert_allclose(embeddings(Choice(str(other))), embeddings(Choice(str(encoder))), rtol=1e-4, atol=1e-5)


def test_an_onnx_file_is_fed_as_the_processor_beside_it_says(encoder):
    direct = onnxruntime.InferenceSession(encoder).run(None, {"x": normalised(0.5, 0.25).numpy()})[0].mean(axis=(2, 3))
    np.testing.assert_allclose(embeddings(Choice(str(encoder))), direct, rtol=1e-4, atol=1e-5)


def test_an_assumed_normalisation_is_warned_of(tmp_path):
    bare = str(made.write_encoder(tmp_path, processor=False))
    assert "ImageNet's mean" in prepare(Choice(bare), "")[1].warnings[0]
    assert not prepare(Choice(bare, mean=(0, 0, 0), std=(1, 1, 1)), "")[1].warnings


def test_the_id_follows_weights_preprocessing_and_precision_but_not_the_path(tmp_path, encoder):
    def id_of(path, **settings):
        return prepare(Choice(str(path), **settings), "")[1].id

    same = id_of(made.write_encoder(tmp_path))
    assert same == id_of(encoder)
    others = [
        id_of(made.write_encoder(tmp_path, seed=1)),
        id_of(encoder, precision="int8"),
        id_of(encoder, mean=(0, 0, 0), std=(1, 1, 1)),
    ]
    assert len({same, *others}) == 4


def test_int8_stays_close(encoder):
    assert 0 < relative_error(embeddings(Choice(str(encoder), "int8")), embeddings(Choice(str(encoder)))) < 0.05


def test_an_encoder_that_computes_something_else_here_is_refused(encoder):
    folder, manifest = prepare(Choice(str(encoder)), "")
    with pytest.raises(histoloop.SetupError, match="differs by 50%"):
        load_runtime(folder, replace(manifest, reference=(2 * np.array(manifest.reference)).tolist()))


@pytest.mark.parametrize(("content", "message"), [(None, "does not exist"), (b"not a model", "cannot be used")])
def test_a_bad_file_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(histoloop.InvalidInput, match=rf"bad\.onnx {message}"):
        prepare(Choice(str(tmp_path / "bad.onnx")), "")


def test_an_unknown_timm_name_is_named():
    with pytest.raises(histoloop.InvalidInput, match="no pretrained model 'resnet19'"):
        prepare(Choice("resnet19"), "")


def test_torch_runs_a_model_that_does_not_export(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise torch.onnx.OnnxExporterError("unsupported operator")

    monkeypatch.setattr("histoloop_server.networks.export.export", refuse)
    expected = save_timm_model(tmp_path)
    assert prepare(Choice(str(tmp_path)), "")[1].runtime == "torch"
    np.testing.assert_allclose(embeddings(Choice(str(tmp_path))), expected, rtol=1e-3, atol=1e-5)


@pytest.mark.slow
def test_a_timm_folder_keeps_its_own_preprocessing(tmp_path):
    expected = save_timm_model(tmp_path)
    assert prepare(Choice(str(tmp_path)), "")[1].runtime == "onnxruntime"
    np.testing.assert_allclose(embeddings(Choice(str(tmp_path))), expected, rtol=1e-3, atol=1e-5)


@pytest.mark.slow
def test_a_transformers_folder_gives_its_class_token(tmp_path):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    model = transformers.ViTModel(
        transformers.ViTConfig(image_size=32, patch_size=8, **sizes), add_pooling_layer=False
    ).eval()
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32}, image_mean=[0.7, 0.6, 0.5])
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    expected = model(**processor([*map(Image.fromarray, PICTURES)], return_tensors="pt")).last_hidden_state[:, 0]
    np.testing.assert_allclose(embeddings(Choice(str(tmp_path))), expected.detach().numpy(), rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_a_pretrained_model_by_name_gives_timms_embeddings():
    pictures = stained_pictures(3, 224, seed=9)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | {"crop_pct": 1})
    expected = model(torch.stack([transform(Image.fromarray(picture)) for picture in pictures])).detach().numpy()
    assert relative_error(embeddings(Choice("resnet18.a1_in1k"), pictures), expected) < 1e-4
    assert prepare(Choice("resnet18.a1_in1k"), "")[1].licence == "apache-2.0"


@pytest.mark.slow
def test_a_gated_model_needs_the_token_which_is_not_stored(tmp_path):
    save_timm_model(model := tmp_path / "model")

    class GatedHub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            file = model / self.path.rpartition("/")[2]
            allowed = self.headers["Authorization"] == "Bearer hf_letmein"
            content = file.read_bytes() if allowed and file.is_file() else b""
            self.send_response(200 if content else 404 if allowed else 401)
            if not content:
                self.send_header("X-Error-Code", "EntryNotFound" if allowed else "GatedRepo")
            for name, value in (
                ("X-Repo-Commit", "a" * 40),
                ("ETag", f'"{file.stem}"'),
                ("Content-Length", len(content)),
            ):
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        do_HEAD = do_GET

    program = """if True:
        import histoloop, pytest
        with histoloop.connect("work") as hl:
            with pytest.raises(histoloop.AccessDenied, match="lab/gated is gated"):
                hl.create_project("a", ["x", "y"], encoder="lab/gated")
            opened = histoloop.Encoder("lab/gated", token="hf_letmein")
            print(hl.create_project("a", ["x", "y"], encoder=opened).encoder)
    """
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), GatedHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
            "HF_TOKEN": "",
        }
        output = subprocess.check_output(
            [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | settings, text=True
        )
        hub.shutdown()
    assert "name='lab/gated'" in output
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"hf_letmein" in file.read_bytes()]


@pytest.mark.parametrize(("side", "bias", "stride"), [(7, True, 1), (14, False, 1), (28, True, 1), (14, True, 2)])
def test_winograd_convolutions_equal_direct_ones(side, bias, stride):
    rng = np.random.default_rng(0)
    constants = {"w": rng.normal(size=(160, 128, 3, 3))} | ({"b": rng.normal(size=160)} if bias else {})
    graph = helper.make_graph(
        [
            helper.make_node("Relu", ["x"], ["r"]),
            helper.make_node("Conv", ["r", *constants], ["y"], pads=[1] * 4, strides=[stride] * 2),
        ],
        "one",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 128, side, side])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(values.astype(np.float32), name) for name, values in constants.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    feed = {"x": rng.normal(size=(3, 128, side, side)).astype(np.float32)}
    direct = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
    assert winograd.rewrite(model) == (stride == 1)
    assert relative_error(onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0], direct) < 1e-5
