"""The size of the detector pool on a Ray node of five CPUs, which several jobs may share."""

from contextlib import ExitStack

import pytest
import ray

from afss.actors.cluster import connection
from tests.parts import SignsIn, Waits
from tests.supervising import supervised
from tests.support import actors_of, wait_for


@pytest.fixture(scope="module", autouse=True)
def five_cpus():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(connection, "usable_cores", lambda: 5)
        with connection.Cluster.joined(None):
            yield


def free_cpus():
    return ray.available_resources().get("CPU", 0)


def test_each_job_takes_only_the_free_cpus_and_gives_them_back(scene_videos, caplog):
    cameras = {"a": {"source": scene_videos["static"], "loop": True, "max_fps": 2}}
    with ExitStack() as jobs:
        for detectors, free in ((4, 1), (5, 0), (6, 0)):
            assert "share cores" not in caplog.text
            job = jobs.enter_context(supervised(cameras, detector=Waits()))
            job.add("a")
            job.poll_until(lambda job=job: job.frames("a"), "results")
            wait_for(lambda n=detectors: len(actors_of("detector")) == n, "its detectors")
            wait_for(lambda n=free: free_cpus() == n, "Ray to count them")
        assert "No CPU of a Ray node is free" in caplog.text
    wait_for(lambda: free_cpus() == 5, "the CPUs to be free again")


def test_cameras_that_join_a_large_node_grow_one_pool_for_all_its_capture_actors(
    tmp_path, scene_videos
):
    wait_for(lambda: not actors_of("detector"), "earlier runs' actors to end")
    camera = {"source": scene_videos["static"], "loop": True, "max_fps": 2, "policy": "fixed"}
    names = list("abcdef")
    with supervised(dict.fromkeys(names, camera), detector=SignsIn(str(tmp_path))) as site:
        site.add("a")
        site.poll_until(lambda: len(list(tmp_path.iterdir())) == 4, "four detectors to work")
        assert len(actors_of("detector")) == 4
        site.add(*names[1:])
        site.poll_until(lambda: len(list(tmp_path.iterdir())) == 5, "a fifth detector to work")
        site.poll_until(lambda: all(map(site.frames, names)), "every camera's results")
        assert (len(actors_of("detector")), len(actors_of("capture"))) == (5, 2)
