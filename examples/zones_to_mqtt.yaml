# Watch two live cameras, and publish who enters and leaves their zones.
#
#   export GATE_URL='rtsp://viewer:password@gate.local/sub' YARD_URL='rtsp://yard.local/sub'
#   afss check examples/zones_to_mqtt.yaml
#   afss run --config examples/zones_to_mqtt.yaml
#   mosquitto_sub -v -t 'afss/+/events/#'
#
# Add --web to draw the zones on the picture. docs/delivery.md covers logins and TLS.
classes: [person, car]

cameras:
  gate:
    source: ${GATE_URL}
    zones:
      # Corners are [x, y], as shares of the picture from its top left.
      drive: [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]
  yard:
    source: ${YARD_URL}
    zones:
      door: [[0, 0.5], [1, 0.5], [1, 1], [0, 1]]

events:
  mqtt:
    host: ${MQTT_HOST:-localhost}
    port: ${MQTT_PORT:-1883}
    types: [zone_entry, zone_exit, camera_offline, camera_online]
