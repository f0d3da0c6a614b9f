# Count people at a door and vehicles on a road. See docs/counting.md.
#
#   afss run --config configs/counting.yaml --web
#   afss counts --config configs/counting.yaml --interval 15m > counts.csv
#
# Points are [x, y], as shares of the picture from its top left corner.
classes: [person, car, bus, truck]

cameras:
  entrance:
    source: ${ENTRANCE_URL:-rtsp://entrance.local/stream}
    lines:
      # Drawn from left to right, so moving down the picture is "in".
      door: [[0.2, 0.6], [0.8, 0.6]]
    zones:
      queue:
        points: [[0.05, 0.65], [0.45, 0.65], [0.45, 1], [0.05, 1]]
        classes: [person]

  road:
    source: ${ROAD_URL:-rtsp://road.local/stream}
    anchor: centre
    lines:
      traffic:
        # Drawn from the bottom to the top, so moving right is "in".
        points: [[0.5, 0.95], [0.5, 0.3]]
        classes: [car, bus, truck]
    masks:
      trees: [[0, 0], [0.3, 0], [0.3, 0.25], [0, 0.25]]
