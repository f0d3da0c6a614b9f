# Two of the demo's scenes as live cameras, each with a policy that was trained on them.
version: 1
model: ${MODEL}
loop: true
cameras:
  plaza:
    source: medium.mp4
    max_fps: 8
    policy: {type: reward, weights: reward.npz}
    lines:
      middle: [[0.5, 1], [0.5, 0]]
    zones:
      left:
        points: [[0, 0], [0.4, 0], [0.4, 1], [0, 1]]
        classes: [car, robot]
    masks:
      corner: [[0, 0], [0.1, 0], [0.1, 0.1]]
  yard:
    source: fast.mp4
    max_fps: 8
    policy: {type: mlp, weights: clone.npz}
    lines:
      middle: [[0, 0.5], [1, 0.5]]
output:
  dir: live
  formats: [jsonl, mot, msgpack]
events:
  webhook:
    url: ${WEBHOOK}
    types: [crossing]
