"""From a decision to the plant's broker: alarms, the outbox on disk, and the MQTT link that drains it."""
