"""Small videos and runs for tests that need no Ray."""

import subprocess
from contextlib import contextmanager
from fractions import Fraction
from functools import cache
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np

from afss.config.cameras import plan_cameras
from afss.config.loading import load_config
from afss.demo.drawing import draw_background, draw_object
from afss.engine.detectors.store import prepare_model
from afss.engine.inline import run_frames
from afss.engine.records import Action
from afss.engine.video.decoding import decoded
from afss.engine.video.files import open_recording
from afss.engine.video.picture import Picture
from afss.engine.video.sources import parse_source
from afss.engine.video.timing import TimedDecoder
from afss.results.frames import FrameResult, frame_results
from afss.results.video import VIDEO_FILE, AnnotatedVideo
from tests.support import DEMO_MODEL, program

SIZE = (640, 360)


@cache
def background(size=SIZE, seed=7):
    return draw_background(size, seed)


def staged(*objects, size=SIZE, seed=7):
    """A picture with objects given as `(kind, box)`."""
    image = background(size, seed).copy()
    for index, (kind, box) in enumerate(objects):
        draw_object(image, kind, np.array(box, float), seed=index + 3)
    return image


def encode(path, images, times=None, codec="libx264", pixel_format="yuv420p", **options):
    """`times` are in milliseconds."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=25, options={"preset": "ultrafast", "g": "25"})
        stream.height, stream.width = images[0].shape[:2]
        stream.pix_fmt, stream.codec_context.time_base = pixel_format, Fraction(1, 1000)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            frame.pts, frame.time_base = times[index] if times else index * 40, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def ffmpeg(*arguments):
    subprocess.run([program("ffmpeg"), "-v", "error", *map(str, arguments)], check=True)


def with_display_matrix(plain, path, degrees, mirrored=False):
    with av.open(str(plain)) as source, av.open(str(path), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(degrees, hflip=mirrored)
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = stream
            target.mux(packet)
    return path


def annotated(path, folder, fps=None):
    """The recording's annotated video, with no tracks to draw."""
    video = AnnotatedVideo(folder, parse_source(str(path), fps=fps))
    frames = [info for info, _ in open_recording(path, fps).frames()]
    video.write([FrameResult("", m.number, m.time, Action.SKIP, ()) for m in frames])
    video.close()
    return folder / VIDEO_FILE


def as_frames(images, fps=25):
    for index, image in enumerate(images):
        frame = av.VideoFrame.from_ndarray(image, format="bgr24")
        yield decoded(frame, index + 1, index / fps, index / fps)


@cache
def loaded(name):
    model = prepare_model(name)
    return model, model.load()


def outcomes_of(source, model=DEMO_MODEL, camera=None, **settings):
    """The real pipeline in this process, on a path or decoded frames. `camera` is its section."""
    is_path = isinstance(source, Path)
    section = {"source": str(source) if is_path else "frames", **(camera or {})}
    (plan,) = plan_cameras(load_config(None, [], cameras={"any": section}, **settings))
    described, detector = loaded(str(model))
    camera = plan.for_model(described)
    if is_path:
        source = open_recording(source, fast=camera.fast_decode).source_frames()
    return list(run_frames(camera, source, detector, described.sizes))


@contextmanager
def decoded_packets():
    """A list of the packets that reach a decoder meanwhile."""
    packets, decode = [], TimedDecoder.decode

    def noting(decoder, packet, tag=None):
        packets.extend([tag] if packet else [])
        return decode(decoder, packet, tag)

    with patch.object(TimedDecoder, "decode", noting):
        yield packets


def results_in(outcomes, model=DEMO_MODEL):
    classes = loaded(str(model))[0].classes
    return [r for outcome in outcomes for r in frame_results("", outcome.tracked, classes)]


def results_of(source, **settings):
    return results_in(outcomes_of(source, **settings))


def ids_in(results):
    return {track.id for result in results for track in result.tracks}


def picture_of(image):
    frame = av.VideoFrame.from_ndarray(image, format="bgr24")
    return Picture.from_frame(frame, (frame.width, frame.height), max(image.shape))
