"""An existing Ray cluster of two real nodes."""

import secrets
import sys

from tests.namespace import run_isolated


def test_cameras_spread_over_the_nodes_and_the_unpinned_outlive_one(
    tmp_path, demo_model, scene_videos
):
    done = run_isolated(
        [sys.executable, "-m", "tests.two_nodes", tmp_path, scene_videos["low"]],
        RAY_USAGE_STATS_ENABLED=0,
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert "moved" in done.stdout
