# One of the demo's scenes as a recording.
model: ${MODEL}
cameras:
  plaza:
    source: medium.mp4
    max_fps: 8
    lines:
      middle: [[0.5, 1], [0.5, 0]]
output:
  dir: recorded
