"""Sets up training on the reward from a config, as a run would be set up."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from afss.config.cameras import model_for, plan_camera
from afss.config.settings import CameraConfig, Config
from afss.engine.detectors.store import Progress, no_progress
from afss.engine.errors import UsageError
from afss.engine.interfaces import ReadsFeatureMaps
from afss.engine.training.episodes import MAX_VIDEOS, Episode, Recorder
from afss.engine.video.files import open_recording


def record(
    videos: Sequence[Path], config: Config, progress: Progress = no_progress
) -> Iterator[list[Episode]]:
    """The episodes of each video. The config's own cameras and policy are not used."""
    if len(videos) > MAX_VIDEOS:
        raise UsageError(f"training on the reward takes at most {MAX_VIDEOS} videos")
    # The videos share their settings, so one camera serves for them all.
    source = str(videos[0].absolute())
    plan = plan_camera("training", CameraConfig(source=source, policy="reward"), config)
    reference = plan_camera("training", CameraConfig(source=source, preset="full"), config)
    if isinstance(plan.camera.warper, ReadsFeatureMaps):
        raise UsageError("training on the reward cannot replay a warper of feature maps; use flow")
    recordings = [open_recording(video, config.fps, plan.camera.fast_decode) for video in videos]
    model = model_for(config, [plan], progress)
    recorder = Recorder(
        plan.for_model(model), reference.for_model(model), model.load(), model.sizes
    )
    for recording in recordings:
        yield recorder.episodes(recording.frames(), 1 / len(videos))
