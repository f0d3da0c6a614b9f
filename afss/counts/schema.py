"""The tables of `answers.sqlite`, and how a file of an earlier version comes to have them."""

import sqlite3
from pathlib import Path

from afss.engine.errors import AfssError

FORMAT_VERSION = 2

_OUTBOX = """
CREATE TABLE outbox (position INTEGER PRIMARY KEY, destination, id, camera, type, body,
    UNIQUE (destination, id));
"""
# `watched.shapes` is a JSON list of IDs. `extents` holds a camera's first and last frame.
_COUNTS = """
CREATE TABLE cameras (id INTEGER PRIMARY KEY, position, name, live, source, site, listed);
CREATE TABLE shapes (id INTEGER PRIMARY KEY, position, camera, kind, name, points, presence);
CREATE TABLE totals (camera, shape, measure, class, count, dwell,
    PRIMARY KEY (camera, shape, measure, class)) WITHOUT ROWID;
CREATE TABLE counts (camera, shape, measure, class, time, count, dwell,
    PRIMARY KEY (camera, time, shape, measure, class)) WITHOUT ROWID;
CREATE TABLE watched (camera, start, shapes, end, PRIMARY KEY (camera, start)) WITHOUT ROWID;
CREATE TABLE extents (camera INTEGER PRIMARY KEY, first, last);
"""

# Version 1 kept counts under names, and `watched.shapes` as `[[line names], [zone names]]`.
# The IDs depend on the contents alone, so a copy in memory gets the same ones as the file.
_FROM_VERSION_1 = f"""
ALTER TABLE totals RENAME TO old_totals;
ALTER TABLE counts RENAME TO old_counts;
ALTER TABLE watched RENAME TO old_watched;
{_COUNTS}
INSERT INTO cameras
    SELECT row_number() OVER (ORDER BY camera, live), 0, camera, live, NULL, NULL, 1
    FROM (SELECT camera, live FROM old_totals UNION SELECT camera, live FROM old_watched);
UPDATE cameras SET position = id;
CREATE INDEX cameras_by_name ON cameras (name, live);

CREATE TABLE old_members AS
    SELECT DISTINCT cameras.id AS camera, old.shapes AS layout, name.value AS name,
        iif(kind.key = 0, 'line', 'zone') AS kind
    FROM (SELECT DISTINCT camera, live, shapes FROM old_watched) AS old
    JOIN cameras ON (cameras.name, cameras.live) = (old.camera, old.live),
    json_each(old.shapes) AS kind, json_each(kind.value) AS name;
INSERT INTO shapes
    SELECT row_number() OVER (ORDER BY camera, kind, name), 0, camera, kind, name, NULL, 'absent'
    FROM (
        SELECT camera, kind, name FROM old_members
        UNION
        SELECT cameras.id, iif(measure IN ('in', 'out'), 'line', 'zone'), shape
        FROM old_totals JOIN cameras ON (cameras.name, cameras.live) = (camera, old_totals.live)
    );
CREATE INDEX shapes_by_name ON shapes (camera, kind, name);

CREATE VIEW old_keys AS
    SELECT cameras.name AS camera, live, shapes.name AS shape, kind,
        cameras.id AS camera_id, shapes.id AS shape_id
    FROM shapes JOIN cameras ON cameras.id = shapes.camera;
INSERT INTO totals
    SELECT camera_id, shape_id, measure, class, count, dwell
    FROM old_totals JOIN old_keys USING (camera, live, shape)
    WHERE kind = iif(measure IN ('in', 'out'), 'line', 'zone');
INSERT INTO counts
    SELECT camera_id, shape_id, measure, class, time, count, dwell
    FROM old_counts JOIN old_keys USING (camera, live, shape)
    WHERE kind = iif(measure IN ('in', 'out'), 'line', 'zone');
INSERT INTO watched
    SELECT cameras.id, start, layouts.ids, end
    FROM old_watched
    JOIN cameras ON (cameras.name, cameras.live) = (old_watched.camera, old_watched.live)
    JOIN (
        SELECT camera, layout, json_group_array(id) AS ids
        FROM old_members JOIN shapes USING (camera, kind, name) GROUP BY camera, layout
    ) AS layouts ON (layouts.camera, layouts.layout) = (cameras.id, old_watched.shapes);

DROP VIEW old_keys;
DROP INDEX cameras_by_name;
DROP INDEX shapes_by_name;
DROP TABLE old_members;
DROP TABLE old_totals;
DROP TABLE old_counts;
DROP TABLE old_watched;
"""
_UPGRADES = {0: _COUNTS + _OUTBOX, 1: _FROM_VERSION_1}


def connect(path: Path, read_only: bool = False) -> sqlite3.Connection:
    """With today's tables. Reading an earlier version leaves its file as it is."""
    address = f"{path.absolute().as_uri()}?mode={'ro' if read_only else 'rwc'}"
    connection = sqlite3.connect(address, uri=True, check_same_thread=False)
    try:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise AfssError(f"{path} was written by a newer AFSS")
        if not read_only:
            # An export can then read while a run writes.
            connection.execute("PRAGMA journal_mode = WAL")
        elif version < FORMAT_VERSION:
            file, connection = connection, sqlite3.connect(":memory:", check_same_thread=False)
            file.backup(connection)
            file.close()
        if version < FORMAT_VERSION:
            connection.executescript(
                f"BEGIN; {_UPGRADES[version]} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
            )
    except BaseException:
        connection.close()
        raise
    return connection
