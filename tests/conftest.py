import os
from pathlib import Path

import pytest
from hypothesis import settings

from afss.demo.scenes import SCENES, write_scene
from afss.engine.system import privacy
from tests.support import DEMO_MODEL, SHARED, require

settings.register_profile("afss", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("afss")
# Prepared models are kept between test runs, apart from the user's own.
os.environ.setdefault("AFSS_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "models"))
privacy.isolate_ultralytics()


@pytest.fixture(scope="session", autouse=True)
def private_state(tmp_path_factory):
    os.environ["AFSS_STATE"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def demo_model():
    """The path of the small real YOLO, already prepared."""
    from afss.engine.detectors.store import prepare_model

    prepare_model(DEMO_MODEL)
    return DEMO_MODEL


@pytest.fixture(scope="session")
def shared():
    require((SHARED / "clips").is_dir(), "the real clips and weights in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def scene_videos(tmp_path_factory):
    """Six seconds (150 frames) of each synthetic scene, by name. Ground truth lies beside them."""
    folder = tmp_path_factory.mktemp("scenes")
    return {name: write_scene(scene, folder, 6)[0] for name, scene in SCENES.items()}


@pytest.fixture(scope="module")
def running_ray():
    """One private Ray for a module's runs through the Python API, which saves its start-up."""
    from afss.actors.cluster.connection import Cluster

    with Cluster.joined(None):
        yield
