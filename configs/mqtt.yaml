# Send events to an MQTT broker. See docs/delivery.md.
#
#   MQTT_PASSWORD=... afss run --config configs/mqtt.yaml
#   mosquitto_sub -h localhost -u afss -P ... -t 'afss/#' -v
classes: [person, car]

cameras:
  gate:
    source: ${GATE_URL:-rtsp://gate.local/stream}
    zones:
      drive: [[0.3, 0.4], [0.9, 0.4], [1, 1], [0.1, 1]]

events:
  snapshots: [zone_entry]
  mqtt:
    host: ${MQTT_HOST:-localhost}
    username: ${MQTT_USERNAME:-afss}
    password: ${MQTT_PASSWORD:-}
    types: [zone_entry, zone_exit, camera_offline, camera_online]
    # tls: true
    # ca_file: authority.pem
  # webhook:
  #   url: ${WEBHOOK_URL}
  #   headers:
  #     Authorization: Bearer ${WEBHOOK_TOKEN}
