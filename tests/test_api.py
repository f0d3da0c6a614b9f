"""The Python API on a real Ray."""

import os
import random
import time

import numpy as np
import pytest
import ray

import afss
from afss.bench.usage import ROLES
from tests.parts import DemoDetector
from tests.support import actors_of, wait_for
from tests.videos import results_of

pytestmark = pytest.mark.usefixtures("running_ray")


def by_camera(results):
    cameras = {}
    for result in results:
        cameras.setdefault(result.camera, []).append((result.frame, result.action, result.tracks))
    return cameras


def test_a_file_gives_the_same_tracks_alone_beside_others_and_without_ray(demo_model, scene_videos):
    videos = [scene_videos[name] for name in ("fast", "medium", "mixed")]
    results, census = [], {}
    for result in afss.track(videos, model=demo_model, ray={"detectors": 2}):
        results.append(result)
        if not census and len(by_camera(results)) == 3:
            census = {role: len(actors_of(role)) for role in ROLES}
    assert census == {
        "capture": census["capture"],
        "scheduler": 1,
        "detector": 2,
        "warp": 1,
        "tracker": 3,
    }
    together = by_camera(results)
    alone = by_camera(afss.track(videos[1], model=demo_model, ray={"detectors": 1}))
    assert together["medium"] == alone["medium"] == by_camera(results_of(videos[1]))[""]
    for frames in together.values():
        assert [frame for frame, *_ in frames] == list(range(1, 151))
        assert frames[0][2][0].id == 1


def test_order_holds_however_the_pool_reorders_its_work(demo_model, scene_videos):
    class Erratic(DemoDetector):
        def detect(self, image):
            time.sleep(random.choice([0, 0, 0, 0.05]))
            return super().detect(image)

    video = scene_videos["fast"]
    pooled = afss.track(video, preset="full", detector=Erratic(), ray={"detectors": 3})
    expected = results_of(video, preset="full", input_size=640)
    assert by_camera(pooled)["fast"] == by_camera(expected)[""]


def test_every_part_can_be_the_users_own(scene_videos):
    class Brightness:
        def observe(self, picture, time):
            return afss.Observation(time, picture.size, picture.luma(32).mean() / 255)

    class EveryThird:
        count = 0

        def decide(self, seen, tracks, price):
            self.count += 1
            return afss.Decision(afss.Action.FULL if self.count % 3 == 1 else afss.Action.WARP)

    class Centre:
        classes = ("thing",)

        def detect(self, image):
            height, width = image.shape[:2]
            return afss.Detections([[width / 4, height / 4, width / 2, height / 2]], [0.9], [0])

    class Rightward:
        found = None

        def anchor(self, luma, seen, look):
            self.found = look.detections

        def warp(self, luma, seen):
            if self.found:
                self.found = afss.Detections(
                    self.found.boxes + 10, self.found.scores, self.found.classes
                )
            return self.found

    class Seven:
        def step(self, evidence):
            found = evidence.look.detections if evidence.look else evidence.warped
            return afss.Tracks.of(evidence.seen, [7], found.boxes, found.classes, found.scores)

    parts = {
        "estimator": Brightness(),
        "policy": EveryThird,
        "warper": Rightward(),
        "tracker": Seven(),
    }
    results = list(afss.track(scene_videos["low"], detector=Centre(), sample_interval=0, **parts))
    assert [result.action for result in results] == ["FULL", "WARP", "WARP"] * 50
    assert [result.tracks[0].box[0] for result in results] == [160, 170, 180] * 50
    assert {track[:2] for result in results for track in result.tracks} == {(7, "thing")}


def test_a_failing_part_costs_only_its_own_camera(demo_model, scene_videos):
    class Broken:
        def decide(self, seen, tracks, price):
            return 1 / 0

    cameras = {
        "good": scene_videos["low"],
        "bad": {"source": scene_videos["low"], "policy": Broken()},
    }
    results = []
    with pytest.raises(afss.SourceError, match="the scheduler failed: ZeroDivisionError"):
        results += afss.track(cameras, model=demo_model)
    assert {name: len(frames) for name, frames in by_camera(results).items()} == {"good": 150}


def test_many_files_share_a_few_processes(demo_model, scene_videos):
    cameras, most = dict.fromkeys(map(str, range(7)), scene_videos["static"]), 0
    wait_for(lambda: not actors_of("tracker"), "earlier runs' actors to end")
    run = afss.track(cameras, model=demo_model, ray={"parallel_files": 2})
    for result in run:
        most = max(most, len(actors_of("tracker"))) if result.frame == 1 else most
    assert most == 2
    assert [camera["frames"] for camera in run.summary["cameras"].values()] == [150] * 7


def test_leaving_the_loop_keeps_the_results_and_the_callers_ray(tmp_path, demo_model, scene_videos):
    for result in afss.track(scene_videos["low"], loop=True, model=demo_model, out=tmp_path):
        if result.frame >= 10:
            break
    assert result in list(afss.read_results(tmp_path / "low" / "tracks.jsonl"))
    wait_for(lambda: not any(map(actors_of, ROLES)), "the actors to end")
    assert ray.get(ray.put(np.arange(3))).sum() == 3


@pytest.mark.parametrize("role", ["policy", "detector"])
def test_a_part_that_actors_cannot_import_is_named(role, tmp_path, monkeypatch, scene_videos):
    module = f"late_{role}"
    (tmp_path / f"{module}.py").write_text("class Part:\n classes = ['a']\n decide = detect = id")
    monkeypatch.syspath_prepend(tmp_path)
    parts = {"detector": DemoDetector(), role: f"{module}:Part"}
    with pytest.raises(afss.SourceError, match=f"No module named '{module}'"):
        list(afss.track(scene_videos["low"], duration=90, **parts))


def test_a_detector_that_crashes_as_it_loads_fails_the_run(scene_videos):
    class Fatal(DemoDetector):
        def __reduce__(self):
            return os._exit, (1,)

    with pytest.raises(afss.SourceError, match="detector crashed"):
        list(afss.track(scene_videos["low"], detector=Fatal(), ray={"detectors": 1}, duration=150))
