"""Hugging Face detectors, outputs that AFSS cannot read, and the thrift that a dear model gets."""

import json
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from afss.config.cameras import plan_cameras
from afss.config.settings import Config
from afss.engine.detectors import conversion, hub, operations, runtime
from afss.engine.detectors.calibration import calibration_images
from afss.engine.detectors.canvas import compose, lay_out
from afss.engine.detectors.model import Model
from afss.engine.detectors.network import NetworkInfo
from afss.engine.detectors.runtime import ov
from afss.engine.detectors.store import is_download, locate, prepare_model
from afss.engine.errors import ModelError, UsageError
from afss.engine.geometry import iou, to_corners
from afss.engine.records import Action, Decision, Detections, Observation, Region, Tracks
from afss.engine.stages.detecting import DetectRequest, detect
from afss.engine.video.files import open_recording
from afss.evaluation.labels import read_labels
from tests.support import free_port, require
from tests.videos import picture_of

LABELS = {0: "N/A", 1: "cat", 2: "N/A", 3: "dog"}
LAYERS = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 12}
LAYERS |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32}


def tiny(kind):
    """A model with random weights, and its processor."""
    require(find_spec("transformers"), "the hf extra")
    import torch
    import transformers as hf

    torch.manual_seed(0)
    stages = {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 32], "depths": [1] * 4}
    free_size = {"shortest_edge": 96, "longest_edge": 160}
    if kind == "detr":
        backbone = hf.ResNetConfig(**stages, out_features=["stage4"])
        config = hf.DetrConfig(backbone_config=backbone, init_std=0.2, id2label=LABELS, **LAYERS)
        processor = hf.DetrImageProcessor(size=free_size)
    elif kind == "yolos":
        config = hf.YolosConfig(
            **{"hidden_size": 24, "num_hidden_layers": 2, "intermediate_size": 32},
            **{"image_size": [96, 128], "num_detection_tokens": 12, "initializer_range": 0.2},
            id2label=LABELS,
        )
        processor = hf.YolosImageProcessor(size=free_size)
    else:
        config = hf.RTDetrConfig(
            backbone_config=hf.RTDetrResNetConfig(**stages, out_indices=[2, 3, 4]),
            **{"encoder_in_channels": [16, 16, 32], "decoder_in_channels": [32] * 3},
            **{"encoder_hidden_dim": 32, "initializer_range": 0.2},
            id2label=LABELS,
            **LAYERS,
        )
        processor = hf.RTDetrImageProcessor(size={"height": 96, "width": 128})
    model = hf.AutoModelForObjectDetection.from_config(config).eval()
    for name, bias in model.named_parameters():
        if "class" in name and name.endswith("bias") and len(bias) == len(LABELS) + 1:
            # As in a trained model, unused labels never win, and "no object" leaves some scores.
            bias.data += torch.tensor([-9, 0, -9, 0, -4])
    return model, processor


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def detr_folder(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("detr"), *tiny("detr"))


@pytest.mark.parametrize(("kind", "only"), [("detr", None), ("yolos", None), ("rt", (128, 96))])
def test_the_graph_gives_what_transformers_own_processing_does(tmp_path, kind, only):
    model, processor = tiny(kind)
    from afss.engine.detectors.transformer import NO_OBJECT_WEIGHT

    graph, facts = conversion.convert(saved(tmp_path, model, processor), tmp_path, print)
    assert (facts.classes, facts.only_size, facts.input_size) == (["cat", "dog"], only, 128)
    assert facts.stretch == (kind == "rt")
    (image,) = calibration_images((128, 96), 1, seed=5)
    graph.reshape([1, 3, 96, 128])
    table = runtime.compiled(runtime.taking_images(graph))(image[None])[0][0].T
    rows = np.column_stack([table[:, :4], table[:, 4:].max(axis=1), table[:, 4:].argmax(axis=1)])

    output = model(**processor(images=image, return_tensors="pt"))
    output.logits[..., [0, 2]] -= 1e4 * (kind == "rt")
    if kind != "rt":
        output.logits[..., -1] += np.log(NO_OBJECT_WEIGHT)
    (wanted,) = processor.post_process_object_detection(output, 0.0, [(96, 128)])
    boxes, scores, labels = (wanted[key].detach().numpy() for key in ("boxes", "scores", "labels"))
    got = np.column_stack([to_corners(rows[:, :4]) * (128, 96, 128, 96), 100 * rows[:, 4]])
    errors = np.abs(np.column_stack([boxes, 100 * scores])[:, None] - got).max(axis=2)
    # A sigmoid head may list a box under several labels, of which AFSS keeps the best.
    best = [scores[i] == scores[(boxes == box).all(axis=1)].max() for i, box in enumerate(boxes)]
    compared = np.flatnonzero(best & np.isin(labels, (1, 3)))
    assert len(compared) >= 4
    assert errors[compared].min(axis=1).max() < 0.05
    names = [facts.classes[int(index)] for index in rows[errors[compared].argmin(axis=1), 5]]
    assert names == [LABELS[label] for label in labels[compared]]


def test_the_real_detr_finds_people_with_no_torch_in_the_process(shared):
    require(find_spec("transformers"), "the hf extra")
    try:
        locate("facebook/detr-resnet-50")
    except ModelError as error:
        require(False, f"the hub or its cache ({error})")
    model = prepare_model("facebook/detr-resnet-50", "fp32", 640)
    assert (model.name, model.classes[:2]) == ("facebook/detr-resnet-50", ("person", "bicycle"))
    assert model.gflops == pytest.approx(47, abs=2)
    clip = shared / "clips" / "eth-sunnyday.mp4"
    (decoded,) = islice(open_recording(clip).frames(), 1)
    picture = picture_of(decoded.frame.to_ndarray(format="bgr24"))
    request = DetectRequest(compose(picture, Decision(Action.FULL), model.sizes), (0,))
    found = detect(request, model.load()).looks[0].detections
    truth = read_labels(clip.with_suffix(".gt.txt")).truth
    people, sure = truth[truth[:, 0] == 1, 2:], found.boxes[found.scores > 0.4]
    assert (iou(people, sure).max(axis=1) > 0.5).mean() >= 0.75
    assert len(sure) <= len(people) + 3
    code = (
        "import sys; from afss.engine.detectors.store import prepare_model; "
        "prepare_model('facebook/detr-resnet-50', 'fp32').load(); "
        "sys.exit(bool({'torch', 'transformers'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)


def test_a_model_of_whole_pictures_gets_no_regions_and_no_small_input():
    sizes = NetworkInfo([], "queries", 1088, 32, None, regions=False).sizes(0)
    regions = (Region((0, 0, 50, 50), 256),)
    for zoom, wanted in ((100, (640, 384)), (800, (896, 512)), (5000, (1088, 640))):
        ((canvas, tiles),) = lay_out((1280, 720), Decision(Action.FULL, regions, zoom), sizes)
        assert (canvas, [tile.source for tile in tiles]) == (wanted, [(0, 0, 1280, 720)])


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def own_code(folder):
    (folder / "mine.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit_config(folder, model_type="mine", auto_map={"AutoConfig": "mine.Config"})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda f: edit_config(f, architectures=["BertModel"]),
            "is a BertModel; AFSS needs an obj",
        ),
        (lambda f: (f / "config.json").write_text("[1"), "config.json of .* is damaged"),
        (lambda f: (f / "preprocessor_config.json").unlink(), "has no preprocessor_config.json"),
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "pickled weights"),
        (lambda f: (f / "model.safetensors").write_text("cut short"), "cannot load"),
        (lambda f: edit_config(f, decoder_layers=2), r"lacks \d+ of its weights"),
        (lambda f: edit_config(f, model_type="owlvit"), "gives no text prompts"),
        (own_code, "runs no model's own code"),
    ],
)
def test_a_folder_that_is_no_usable_detector_gets_one_line(detr_folder, tmp_path, spoil, message):
    folder = shutil.copytree(detr_folder, tmp_path / "model")
    spoil(folder)
    with pytest.raises(ModelError, match=message) as caught:
        conversion.convert(locate(str(folder)), tmp_path, print)
    assert "\n" not in str(caught.value)
    assert not (folder / "ran").exists()


def test_scores_that_are_neither_softmax_nor_sigmoid_are_refused(detr_folder, monkeypatch):
    import torch
    import transformers

    found = [{"scores": torch.tensor([7.0])}]
    monkeypatch.setattr(
        transformers.DetrImageProcessor, "post_process_object_detection", lambda *_, **__: found
    )
    with pytest.raises(ModelError, match=r"unknown output logits \[1, 12, 5\], pred_boxes"):
        conversion.convert(detr_folder, detr_folder, print)


@pytest.mark.parametrize("shapes", [[(1, 1000)], [(1, 25200, 85)], [(1, 100, 92), (1, 100, 4)]])
def test_a_graph_with_an_unknown_output_is_refused(tmp_path, shapes):
    image = ov.opset13.parameter([1, 3, 64, 64], np.float32)
    mean = ov.opset13.reduce_mean(image, [0, 1, 2, 3])
    outputs = [ov.opset13.broadcast(mean, shape) for shape in shapes]
    ov.save_model(ov.Model(outputs, [image]), tmp_path / "odd.xml")
    with pytest.raises(ModelError, match=rf"odd.xml has the unknown output \[1,{shapes[0][1]}"):
        conversion.convert(tmp_path / "odd.xml", tmp_path, print)


def test_the_missing_extra_is_named(detr_folder, monkeypatch):
    monkeypatch.setattr(hub, "find_spec", lambda name: None)
    for name in ("someone/detector", str(detr_folder)):
        with pytest.raises(ModelError, match=r"needs the `hf` extra: run pip install '\.\[hf\]'"):
            prepare_model(name)


def test_a_path_is_not_taken_for_a_name(tmp_path):
    (tmp_path / "runs").mkdir()
    names = ["someone/detr", "yolov8n", "runs/typo", "a/best.pt", "./a", "a/b/c", "/a/b", "~/a"]
    assert [name for name in names if is_download(name, tmp_path)] == names[:2]


@pytest.fixture
def hub_server(detr_folder):
    """Serves `some/detr` as the hub does, and lists what it was asked."""
    files = {path.name: path.read_bytes() for path in detr_folder.iterdir()}
    files |= {"pytorch_model.bin": b"a pickle", "modeling.py": b"code"}
    commit, asked = "c" * 40, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(f"{self.path} {self.headers['User-Agent']}")
            path = self.path.partition("?")[0]
            listing = [
                {"type": "file", "path": name, "size": len(data), "oid": sha256(data).hexdigest()}
                for name, data in files.items()
            ]
            about = {"id": "some/detr", "sha": commit}
            body = files.get(Path(path).name) or json.dumps(listing if "/tree/" in path else about)
            body = body if isinstance(body, bytes) else body.encode()
            is_known = "some/detr" in path
            self.send_response(200 if is_known else 404)
            self.send_header(
                *("X-Repo-Commit", commit) if is_known else ("X-Error-Code", "RepoNotFound")
            )
            self.send_header("ETag", sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def do_HEAD(self):
            self.do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port, asked
        server.shutdown()


def test_a_name_is_fetched_once_without_code_pickles_or_telemetry(hub_server, tmp_path):
    def located(name, port):
        # The hub reads its settings on import.
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(tmp_path)}
        code = (
            "from afss.engine.detectors.store import locate, ModelError\n"
            f"try: print(locate({name!r}))\nexcept ModelError as error: print(error)"
        )
        done = subprocess.run(
            [sys.executable, "-c", code],
            env=settings | {"PYTHONPATH": ":".join(sys.path)},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert not done.stderr
        (line,) = done.stdout.splitlines()
        return line

    port, asked = hub_server
    assert "cannot download some/detr from Hugging Face (Conn" in located("some/detr", free_port())
    assert "neither a folder nor open to you on Hugging Face" in located("some/typo", port)
    folder = Path(located("some/detr", port))
    names = sorted(path.name for path in folder.iterdir())
    assert names == ["config.json", "model.safetensors", "preprocessor_config.json"]
    assert all("some/" in request and "torch" not in request for request in asked)
    asked.clear()
    assert (located("some/detr", port), asked) == (str(folder), [])
    (folder / "model.safetensors").unlink()
    assert Path(located("some/detr", port), "model.safetensors").exists()


def test_operations_are_counted_as_ultralytics_counts_them(shared):
    model = prepare_model(str(shared / "models" / "yolov8n.pt"))
    assert model.gflops == pytest.approx(8.7 * 384 / 640, rel=0.02)


def test_attention_is_counted():
    image = ov.opset13.parameter([1, 3, -1, -1], np.float32)
    attended = ov.opset13.scaled_dot_product_attention(image, image, image)
    by_hand = ov.opset13.matmul(ov.opset13.matmul(image, image, False, True), image, False, False)
    for output in (attended, by_hand):
        assert operations.gflops(ov.Model([output], [image]), (500, 1000)) == 6


class Declared:
    classes = ("thing",)

    def __init__(self, gflops):
        self.gflops = gflops

    def detect(self, image):
        return Detections.empty()


def looks_at_a_moving_object(gflops, **policy):
    (plan,) = plan_cameras(Config(sources=["frames"], policy=policy))
    chosen = plan.for_model(Model.of(Declared(gflops))).policy
    change, one = np.ones((9, 16), bool), np.ones(1)
    looks = 0
    for time in np.arange(0, 60, 0.04):
        seen = Observation(time, (640, 360), 1.0, change)
        tracks = replace(
            Tracks.none(seen),
            **{"ids": one, "classes": one, "visible": one > 0, "seen_at": time * one},
            **{"boxes": np.array([[0.0, 0, 640, 360]]), "velocities": np.zeros((1, 4))},
            doubt=0.8 * one,
        )
        looks += chosen.decide(seen, tracks, 1.0).action is Action.FULL
    return looks


def test_a_costly_detector_is_spent_more_sparingly():
    unknown, nano, detr, huge = map(looks_at_a_moving_object, (0, 8.7, 47, 1e5))
    assert unknown == nano == looks_at_a_moving_object(47, thrift=1)
    assert (nano / detr, nano / huge) == pytest.approx((1.47, 2), rel=0.08)


@pytest.mark.parametrize("gflops", ["many", -1, float("nan")])
def test_a_detectors_stated_cost_must_be_a_number(gflops):
    with pytest.raises(UsageError, match="`gflops` must be a number"):
        Model.of(Declared(gflops))
