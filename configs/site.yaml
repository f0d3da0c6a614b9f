# Live cameras on one box:  CAMERA_PASSWORD=... afss run --config configs/site.yaml
classes: [person, car]

cameras:
  gate:
    # The substream: about 640 pixels wide is all that the detector uses.
    source: rtsp://viewer:${CAMERA_PASSWORD}@gate.local:554/Streaming/Channels/102
    priority: 3
  yard:
    source: rtsp://viewer:${CAMERA_PASSWORD}@yard.local:554/cam/realmonitor?channel=1&subtype=1
    max_fps: 10
  workshop:
    source: http://workshop.local:8080/video.mjpg
    classes: [person]
    max_delay: 0

output:
  dir: ${AFSS_RESULTS:-results}
  formats: [jsonl]
  rotate_hours: 24
  keep_days: 30
