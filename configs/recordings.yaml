# Vehicles in recorded files:  afss run --config configs/recordings.yaml
# Paths are relative to this file.
model: yolov8n
classes: [car, bus, truck]

cameras:
  north: videos/north.mp4
  crossing:
    source: videos/crossing.mkv
    classes: [person, bicycle]
    preset: accurate
  stills:
    source: images/
    fps: 5

output:
  dir: results
  formats: [jsonl, mot, video]
