"""The running station: one sensor's loop, and everything that happens to what it finds.

    sensor (belt.Belt, live.LiveBelt or folder.Folder)  --Finding-->  Station.report
        -> stamp -> outputs (the PLC first) -> outbox -> MQTT
                                            -> findings, listeners

The sensor's loop has the thread that calls `Station.run`, and waits for nothing but its source. A second thread
looks after alarms and health. Commands arrive on other threads, and reach the loop by replacing an attribute.
"""
