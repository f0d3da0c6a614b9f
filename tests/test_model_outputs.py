"""What a model's output means: its layout, its classes and the pictures that it expects."""

import json
import shutil
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from ruamel.yaml import YAML

from afss.demo.drawing import CLASSES
from afss.demo.scenes import SCENES
from afss.engine.components import build
from afss.engine.detectors import conversion
from afss.engine.detectors.calibration import ultralytics_folder
from afss.engine.detectors.canvas import compose
from afss.engine.detectors.check_classes import is_covered_by_the_check
from afss.engine.detectors.network import Network
from afss.engine.detectors.runtime import ov
from afss.engine.detectors.store import prepare_model
from afss.engine.detectors.yolo import YoloDetector, decode
from afss.engine.errors import ModelError
from afss.engine.geometry import iou
from afss.engine.paper.feature_warp import read_features
from afss.engine.records import Action, Decision, Observation
from afss.engine.stages.detecting import DetectRequest, detect
from tests.support import DEMO_MODEL
from tests.test_network import traced
from tests.videos import picture_of

IMAGE, TRUTH = next(SCENES["static"].frames())
CAR, TRUCK = 0, 1
COCO = [
    *YAML(typ="safe")
    .load((ultralytics_folder() / "cfg/datasets/coco.yaml").read_bytes())["names"]
    .values()
]


def output_of(kind, *vehicles):
    """Each is `(car score, truck score)`, for the same box in a 100x100 input."""
    box = {"anchors": [50, 50, 20, 20], "boxes": [40, 40, 60, 60]}.get(kind, [0.5, 0.5, 0.2, 0.2])
    if kind in ("anchors", "query scores"):
        return np.array([[*box, *scores] for scores in vehicles], np.float32).T
    rows = [[*box, score, label] for scores in vehicles for label, score in enumerate(scores)]
    return np.array(rows, np.float32)


@pytest.mark.parametrize("kind", ["anchors", "boxes", "queries", "query scores"])
@pytest.mark.parametrize(
    ("vehicles", "classes", "wanted"),
    [
        ([(0.6, 0.62)], (CAR,), [(CAR, 0.6)]),
        ([(0.6, 0), (0, 0.62)], (CAR,), [(CAR, 0.6)]),
        ([(0.6, 0.62)], (CAR, TRUCK), [(TRUCK, 0.62)]),
        ([(0.6, 0.62)], None, [(TRUCK, 0.62)]),
        ([(0.45, 0.9)], (CAR,), []),
        ([(0.45, 0), (0, 0.9)], (CAR,), []),
        ([(0, 0)], (CAR,), []),
    ],
)
def test_an_asked_for_class_wins_a_close_call_and_no_other(kind, vehicles, classes, wanted):
    found = decode(output_of(kind, *vehicles), kind, (100, 100), classes=classes)
    assert list(zip(found.classes, found.scores.astype(float).round(2), strict=True)) == wanted
    assert (np.abs(found.boxes - (40, 40, 60, 60)) < 1e-3).all()


@pytest.fixture(scope="module")
def plain_export(tmp_path_factory):
    from ultralytics import YOLO

    weights = shutil.copy(DEMO_MODEL, tmp_path_factory.mktemp("export"))
    return YOLO(weights).export(format="onnx", imgsz=(384, 640), simplify=False)


def rearranged(source, path, names, mixture, offset=0, transposed=True):
    """The export, with each anchor's four box values and three scores mixed into others."""
    model = onnx.load(source)
    graph, mixture = model.graph, np.array(mixture, np.float32)
    offset = np.broadcast_to(offset, len(mixture)).astype(np.float32)[:, None]
    graph.initializer.extend(map(numpy_helper.from_array, (mixture, offset), ("mixture", "offset")))
    order = [0, 2, 1] if transposed else [0, 1, 2]
    graph.node.append(helper.make_node("MatMul", ["mixture", graph.output.pop().name], ["mixed"]))
    graph.node.append(helper.make_node("Add", ["mixed", "offset"], ["moved"]))
    graph.node.append(helper.make_node("Transpose", ["moved"], ["result"], perm=order))
    graph.output.append(helper.make_tensor_value_info("result", onnx.TensorProto.FLOAT, None))
    helper.set_model_props(model, {"stride": "32", "names": repr(names)} if names else {})
    onnx.save(model, path)
    return path


def converted(path):
    graph, facts = conversion.convert(path, path.parent, print)
    ov.save_model(graph, path.with_name("model.xml"), compress_to_fp16=False)
    facts.save(path.parent)
    return Network.read(path.parent)


def look_with(network, classes=None, read_features=None):
    (canvas,) = compose(picture_of(IMAGE), Decision(Action.FULL), network.facts.sizes(0))
    return detect(DetectRequest([canvas], classes, read_features), YoloDetector(network)).looks[0]


def assert_are_the_true_objects(found, class_count):
    found, is_wanted = found[found.scores > 0.5], TRUTH.classes < class_count
    overlap = iou(TRUTH.boxes[is_wanted], found.boxes)
    assert len(found) == is_wanted.sum() > 0
    assert overlap.max(axis=1).min() > 0.7
    assert found.classes[overlap.argmax(axis=1)].tolist() == TRUTH.classes[is_wanted].tolist()


ALL = np.eye(7)
IN_SHARES = ALL / (640, 384, 640, 384, 1, 1, 1)


@pytest.mark.parametrize(
    ("names", "mixture", "offset"),
    [
        pytest.param({0: "car"}, [*ALL[:5], 0 * ALL[0]], ALL[5, :6], id="YOLOv5 of one class"),
        pytest.param(
            ["car", "robot", "ball"], [*ALL[:4], ALL[4:].sum(0) * 0.9, *ALL[4:]], 0, id="YOLOv5"
        ),
        pytest.param({0: "car", 1: "robot"}, ALL[:6], 0, id="transposed, of two classes"),
        pytest.param({0: "car", 1: "robot"}, IN_SHARES[:6], 0, id="older RT-DETR"),
    ],
)
def test_exports_with_a_row_for_each_box_are_read(plain_export, tmp_path, names, mixture, offset):
    network = converted(rearranged(plain_export, tmp_path / "a.onnx", names, mixture, offset))
    assert network.facts.classes == list(CLASSES[: len(names)])
    assert_are_the_true_objects(look_with(network).detections, len(names))


@pytest.mark.parametrize(
    ("names", "mixture"),
    [
        pytest.param(None, ALL[:6], id="one class or two"),
        pytest.param({0: "car"}, ALL[:6] * (1, 1, 1, 1, 1e6, 1e6, 1), id="no scores"),
        pytest.param({0: "car"}, IN_SHARES[:6] * (5, 5, 5, 5, 1, 1, 1), id="no pixels"),
        pytest.param(dict(enumerate(CLASSES)), ALL[:6], id="too many names"),
    ],
)
def test_six_columns_that_cannot_be_told_apart_are_refused(plain_export, tmp_path, names, mixture):
    with pytest.raises(ModelError, match=r"unknown output \[1,5040,6\]"):
        converted(rearranged(plain_export, tmp_path / "a.onnx", names, mixture))


def test_an_export_with_its_own_suppression_is_read(tmp_path):
    from ultralytics import YOLO

    YOLO(shutil.copy(DEMO_MODEL, tmp_path / "a.pt")).export(
        format="onnx", imgsz=(384, 640), simplify=False, nms=True
    )
    assert_are_the_true_objects(look_with(converted(tmp_path / "a.onnx")).detections, 3)


def test_the_detector_and_the_feature_warp_are_told_the_cameras_classes(plain_export, tmp_path):
    mixture, names = [*ALL[:4], 0.97 * ALL[4], ALL[4]], {CAR: "car", TRUCK: "truck"}
    network = converted(rearranged(plain_export, tmp_path / "a.onnx", names, mixture, 0, False))
    assert set(look_with(network).detections.classes) == {TRUCK}
    assert_are_the_true_objects(look_with(network, (CAR,)).detections, 1)
    look = look_with(network, (CAR,), read_features=read_features)
    assert_are_the_true_objects(look.detections, 1)
    warper, luma = build("warper", "phase"), picture_of(IMAGE).luma(320)
    warper.anchor(luma, seen := Observation(0.0, IMAGE.shape[1::-1], 0.0), look)
    assert_are_the_true_objects(warper.warp(luma, seen), 1)


def test_rt_detr_sees_the_picture_stretched_as_in_its_training(tmp_path):
    from ultralytics import RTDETR

    design = {
        "nc": 2,
        "backbone": [[-1, 1, "Conv", [16, 3, 2]]] * 5,
        "head": [[[2, 3, 4], 1, "RTDETRDecoder", ["nc", 32, 20, 2, 2, 1, 32]]],
    }
    (tmp_path / "tiny-rtdetr.yaml").write_text(json.dumps(design))
    RTDETR(tmp_path / "tiny-rtdetr.yaml").save(tmp_path / "a.pt")
    _, facts = conversion.convert(tmp_path / "a.pt", tmp_path, print)
    (canvas,) = compose(picture_of(IMAGE), Decision(Action.FULL), facts.sizes(0))
    assert canvas.tiles == [((0, 0, 640, 360), (0, 0, 640, 640))]
    found = decode(output_of("queries", (0.9, 0)), facts.output, (640, 640))
    assert canvas.to_picture(found).boxes[0] == pytest.approx([256, 144, 384, 216])


@pytest.mark.parametrize(
    ("classes", "is_covered"),
    [
        (COCO, True),
        ([{"couch": "sofa", "potted plant": "pottedplant"}.get(name, name) for name in COCO], True),
        (["Person"], True),
        (["person", "helmet"], False),
        (["person", "car"], False),
        ([*COCO, "forklift"], False),
        ([str(number) for number in range(80)], False),
    ],
)
def test_the_int8_check_covers_coco_and_people(classes, is_covered):
    assert is_covered_by_the_check(classes) == is_covered


def test_a_model_of_other_classes_stays_fp32(demo_model):
    assert (
        prepare_model(demo_model).precision == "FP32, as the INT8 check does not cover its classes"
    )


def test_calibrating_int8_contacts_nothing(plain_export, tmp_path):
    path = rearranged(
        plain_export, tmp_path / "a.onnx", {0: "person"}, [*ALL[:5], 0 * ALL[0]], ALL[5, :6]
    )
    code = (
        "from afss.engine.detectors.store import prepare_model; import socket; steps = []; "
        f"prepare_model({str(path)!r}, progress=lambda step, _: steps.append(step)); "
        "assert 'Calibrating INT8' in steps; "
        # The trace must hold some address to be believed.
        "socket.create_server(('127.0.0.1', 0))"
    )
    (home := tmp_path / "home").mkdir()
    cache = tmp_path / "cache"
    assert traced(tmp_path, [sys.executable, "-c", code], HOME=home, AFSS_CACHE=cache) == set()
    assert not list(home.iterdir())
