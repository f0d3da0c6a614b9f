# Live cameras on an existing Ray cluster. See docs/cluster.md.
ray:
  address: ${RAY_HEAD:-head.local:6379}
classes: [person]

cameras:
  lobby: rtsp://lobby.local/sub
  stairs: rtsp://stairs.local/sub
  # A webcam exists on one machine only.
  desk:
    source: /dev/video0
    node: reception
