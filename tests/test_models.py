"""Finding, downloading, preparing and running models."""

import json
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
import pytest

from afss.demo.drawing import CLASSES
from afss.demo.scenes import SCENES
from afss.engine.components import build
from afss.engine.detectors import conversion, store
from afss.engine.detectors.canvas import compose
from afss.engine.detectors.model import class_indices
from afss.engine.detectors.quantization import objection_to_int8
from afss.engine.detectors.store import locate, prepare_model
from afss.engine.detectors.yolo import decode
from afss.engine.errors import ModelError, UsageError
from afss.engine.geometry import iou
from afss.engine.paper.feature_warp import read_features
from afss.engine.records import Action, Decision, Detections
from afss.engine.stages.detecting import DetectRequest, detect
from tests.support import DEMO_MODEL, free_port, wait_for
from tests.videos import picture_of

IMAGE, TRUTH = next(SCENES["static"].frames())


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty one."""
    monkeypatch.setenv("AFSS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """The demo's model as Ultralytics exports it."""
    from ultralytics import YOLO

    forms = {
        "static": {"format": "onnx", "imgsz": (384, 640), "simplify": False},
        "dynamic": {"format": "onnx", "dynamic": True, "simplify": False},
        "openvino": {"format": "openvino", "imgsz": (384, 640)},
    }
    return {
        name: YOLO(shutil.copy(DEMO_MODEL, tmp_path_factory.mktemp(name))).export(**options)
        for name, options in forms.items()
    }


def look_at(image, model, read_features=None):
    (canvas,) = compose(picture_of(image), Decision(Action.FULL), model.sizes)
    return detect(DetectRequest([canvas], None, read_features), model.load()).looks[0]


def assert_finds_the_objects(model):
    found = look_at(IMAGE, model).detections
    found = found[found.scores > 0.5]
    overlap = iou(TRUTH.boxes, found.boxes)
    assert model.classes == CLASSES
    assert len(found) == len(TRUTH.ids)
    assert overlap.max(axis=1).min() > 0.8
    assert found.classes[overlap.argmax(axis=1)].tolist() == TRUTH.classes.tolist()


def leftovers(cache):
    return [path.name for path in (cache / "prepared").iterdir() if path.is_dir()]


def test_a_custom_model_finds_its_own_classes_in_the_precision_chosen(demo_model):
    model = prepare_model(demo_model)
    assert model.sizes.long_side == 640
    assert_finds_the_objects(model)


def test_a_coco_model_finds_the_same_people_in_the_precision_chosen(shared):
    from afss.engine.video.files import open_recording

    weights = str(shared / "models" / "yolov8n.pt")
    chosen, exact = prepare_model(weights), prepare_model(weights, "fp32")
    assert chosen.precision.startswith(("INT8", "FP32, as INT8 is no faster"))
    (decoded,) = islice(open_recording(shared / "clips" / "tud-stadtmitte.mp4").frames(), 1)
    image = decoded.frame.to_ndarray(format="bgr24")
    wanted = look_at(image, exact).detections
    look = look_at(image, chosen, read_features=read_features)
    overlap = iou(wanted.boxes[wanted.scores > 0.6], look.detections.boxes).max(axis=1)
    assert len(overlap) >= 4
    assert overlap.min() > 0.8
    # The head of an INT8 network can be cut off too.
    build("warper", "phase").for_model(chosen)
    head, maps = look.features.head, [values.astype("f") for values in look.features.maps]
    again = look.features.canvas.to_picture(decode(head.infer(maps), head.output, head.size))
    assert iou(wanted.boxes[wanted.scores > 0.6], again.boxes).max(axis=1).min() > 0.8


@pytest.mark.parametrize("form", ["static", "dynamic", "openvino"])
def test_exported_models_run_and_expose_their_head(exports, form):
    model = prepare_model(str(exports[form]), "fp32")
    assert model.sizes.only == (None if form == "dynamic" else (640, 384))
    assert_finds_the_objects(model)
    build("warper", "phase").for_model(model)


class Canned:
    """Finds the same boxes in any image, and takes CPU time over it."""

    def __init__(self, count, seconds=0.0):
        corners = 30.0 * np.arange(count)[:, None]
        boxes = corners + np.array([0, 0, 20, 20])
        self.found = Detections(boxes, np.full(count, 0.9), np.zeros(count, int))
        self.seconds = seconds

    def detect(self, image):
        until = time.process_time() + self.seconds
        while time.process_time() < until:
            pass
        return self.found


@pytest.mark.parametrize(
    ("int8", "fp32", "reason"),
    [
        (Canned(4), Canned(4, 0.003), None),
        (Canned(1), Canned(1, 0.003), "the check saw too few detections (24) to judge INT8"),
        (Canned(3), Canned(4, 0.003), "INT8 agreed on only 75% of the detections"),
        (Canned(8), Canned(4, 0.003), "INT8 agreed on only 50% of the detections"),
        (Canned(4, 0.003), Canned(4), "INT8 is no faster on this CPU"),
    ],
)
def test_reasons_to_fall_back_to_fp32(int8, fp32, reason):
    assert objection_to_int8(int8, fp32, (64, 64)) == reason


@pytest.mark.parametrize(
    ("output", "raw"),
    [
        ("anchors", [[20, 21, 90], [40, 40, 90], [20, 20, 9], [40, 40, 9], [0] * 3, [0.9, 0.8, 0]]),
        ("boxes", [[10, 20, 30, 60, 0.9, 1], [0, 0, 5, 5, 0.01, 0]]),
        ("queries", [[0.1, 0.4, 0.1, 0.4, 0.9, 1], [0.5, 0.5, 0.1, 0.1, 0.01, 0]]),
    ],
)
def test_each_form_of_output_decodes_to_the_same_box(output, raw):
    found = decode(np.array(raw, np.float32), output, (200, 100))
    assert found.boxes == pytest.approx(np.array([[10, 20, 30, 60]]), abs=1e-3)
    assert found.classes.tolist() == [1]


def test_concurrent_preparations_build_once_and_damage_is_repaired(exports, cache):
    steps = []

    def prepare(_=None):
        return prepare_model(exports["static"], "fp32", progress=lambda step, _: steps.append(step))

    with ThreadPoolExecutor(3) as threads:
        models = list(threads.map(prepare, range(3)))
    assert (steps.count("Converting"), len(leftovers(cache))) == (1, 1)
    for blob in cache.rglob("*.blob"):
        blob.write_bytes(blob.read_bytes()[:1000])
    assert_finds_the_objects(models[-1])
    next(cache.rglob("facts.json")).write_text("{")
    assert_finds_the_objects(prepare())
    next(cache.rglob("model.bin")).write_bytes(b"cut short")
    assert_finds_the_objects(prepare())


def test_a_killed_preparation_does_not_spoil_the_next(exports, cache):
    code = f"import {store.__name__} as s; s.prepare_model({exports['static']!r}, 'fp32')"
    with psutil.Popen([sys.executable, "-c", code]) as process:
        builders = wait_for(lambda: any(cache.glob("*/*.partial-*")) and process.children(), "it")
        for member in (process, *builders):
            member.kill()
    assert ".partial-" in leftovers(cache)[0]
    assert_finds_the_objects(prepare_model(exports["static"], "fp32"))
    assert [".partial-" in name for name in leftovers(cache)] == [False]


def test_ctrl_c_ends_the_builder_and_leaves_nothing(exports, cache):
    def interrupt(step, done):
        if step == "Converting":
            raise KeyboardInterrupt

    before = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt):
        prepare_model(exports["static"], progress=interrupt)
    assert (leftovers(cache), set(psutil.Process().children()) - before) == ([], set())


def test_an_unknown_class_stops_the_preparation_before_its_slow_part(exports, cache):
    steps = []
    with pytest.raises(UsageError, match="no class 'robto'; did you mean 'robot'"):
        prepare_model(exports["static"], "auto", None, ["robto"], lambda s, _: steps.append(s))
    assert (steps[-1], leftovers(cache)) == ("Converting", [])


def test_classes_are_named_loosely():
    assert class_indices(["Traffic_Light", "0"], ["car", "dog", "traffic light"]) == (0, 2)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder that is served on loopback."""
    folder = tmp_path / "mirror"
    folder.mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AFSS_MODEL_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_a_name_is_downloaded_once(mirror, cache):
    shutil.copy(DEMO_MODEL, mirror / "yolov8n.pt")
    shares = []
    path = locate("yolov8n", lambda _, done: shares.append(done))
    assert (path.read_bytes(), shares[-1]) == (Path(DEMO_MODEL).read_bytes(), 1)
    (mirror / "yolov8n.pt").unlink()
    assert locate("YOLOv8n.pt") == path


@pytest.mark.parametrize(
    ("name", "file_name"),
    [
        ("yolov5s", "yolov5su"),
        ("yolov5n6.pt", "yolov5n6u"),
        ("yolov5su", "yolov5su"),
        ("yolov3-tiny", "yolov3-tinyu"),
    ],
)
def test_older_names_mean_what_they_do_to_ultralytics(mirror, cache, name, file_name):
    shutil.copy(DEMO_MODEL, mirror / f"{file_name}.pt")
    assert locate(name).name == f"{file_name}.pt"


def test_an_apostrophe_in_the_caches_path_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("AFSS_CACHE", str(tmp_path / "O'Brien [門]"))
    assert_finds_the_objects(prepare_model(DEMO_MODEL))


def test_a_mirrors_password_is_not_shown(cache, monkeypatch):
    monkeypatch.setenv("AFSS_MODEL_MIRROR", "http://me:hunter2@127.0.0.1:9")
    with pytest.raises(ModelError, match=r"^AFSS_MODEL_MIRROR cannot hold a login$"):
        prepare_model("yolov8n")


@pytest.mark.parametrize("fault", ["missing", "login page", "no server", "no URL"])
def test_a_failed_download_says_how_to_pass_a_file(mirror, cache, monkeypatch, fault):
    if fault == "login page":
        (mirror / "yolov8n.pt").write_text("<html>")
    elif fault != "missing":
        address = f"http://127.0.0.1:{free_port()}" if fault == "no server" else "models"
        monkeypatch.setenv("AFSS_MODEL_MIRROR", address)
    with pytest.raises(ModelError, match=r"cannot download yolov8n\.pt .* its path as --model"):
        prepare_model("yolov8n")
    assert not list(cache.rglob("*.pt"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.pt", None, "does not exist"),
        ("notes.txt", b"text", "is not a model"),
        ("broken.onnx", b"text", "is not an ONNX or OpenVINO model"),
        ("lone.xml", b"<net/>", "lone.bin"),
        ("broken.pt", b"PK text", "is not an Ultralytics checkpoint"),
    ],
)
def test_a_bad_model_gets_one_line(tmp_path, cache, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=message) as caught:
        prepare_model(str(tmp_path / name))
    assert "\n" not in str(caught.value)


def test_a_model_for_another_task_is_refused(tmp_path):
    from ultralytics import YOLO

    YOLO("yolov8n-cls.yaml").save(tmp_path / "kinds.pt")
    with pytest.raises(ModelError, match="is a classify model; AFSS needs a detection model"):
        conversion.convert(tmp_path / "kinds.pt", tmp_path, print)


def test_running_a_prepared_model_imports_no_torch(demo_model):
    code = (
        f"import json, sys, {store.__name__} as s; s.prepare_model({demo_model!r}).load(); "
        "print(json.dumps(list(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=300)
    assert {"torch", "ultralytics", "openvino"} & set(json.loads(done.stdout)) == {"openvino"}
