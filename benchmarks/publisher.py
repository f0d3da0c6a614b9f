"""Publishes looping clips as RTSP cameras, and notes when each frame was sent.

Usage: `python -m benchmarks.publisher FOLDER URL=CLIP ...`. The times go to `FOLDER/NAME.sent` as
doubles. A camera is off the air while `FOLDER/NAME.off` exists.
"""

import random
import struct
import sys
import threading
import time
from functools import cache
from itertools import count
from pathlib import Path

import av

from benchmarks.clips import Clip


@cache
def packets_of(path: str) -> tuple[av.VideoStream, list[tuple[bytes, int, int, bool]]]:
    container = av.open(path)
    stream = container.streams.video[0]
    packets = [packet for packet in container.demux(stream) if packet.size]
    return stream, [(bytes(p), p.pts or 0, p.dts or 0, p.is_keyframe) for p in packets]


def publish(url: str, path: str, folder: Path) -> None:
    template, packets = packets_of(path)
    assert template.time_base
    fps, name = Clip(Path(path)).fps, url.rpartition("/")[2]
    ticks_per_pass = round(len(packets) / fps / template.time_base)
    # Real cameras' key frames do not come in step.
    started = time.time() + random.Random(name).uniform(0, 2)
    off, container = folder / f"{name}.off", None
    with (folder / f"{name}.sent").open("wb", buffering=0) as log:
        for index in count():
            time.sleep(max(started + index / fps - time.time(), 0))
            data, pts, dts, is_key = packets[index % len(packets)]
            if container and not index % 10 and off.exists():
                container.close()
                container = None
            if not container and is_key and not off.exists():
                container = av.open(url, "w", format="rtsp", options={"rtsp_transport": "tcp"})
                stream = container.add_stream_from_template(template)
            log.write(struct.pack("d", time.time()))
            if container:
                packet, offset = av.Packet(data), index // len(packets) * ticks_per_pass
                packet.pts, packet.dts, packet.is_keyframe = pts + offset, dts + offset, is_key
                packet.stream, packet.time_base = stream, template.time_base
                container.mux_one(packet)


if __name__ == "__main__":
    for url, _, path in (argument.partition("=") for argument in sys.argv[2:]):
        packets_of(path)
        threading.Thread(target=publish, args=(url, path, Path(sys.argv[1]))).start()
