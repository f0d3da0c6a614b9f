"""The API and the page, on real runs and in a real browser."""

import asyncio
import json
import os
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from selenium import webdriver
from selenium.webdriver.common.by import By

import afss
from afss.config.loading import load_config
from afss.demo.scenes import SCENES, write_video
from afss.engine.errors import UsageError
from afss.engine.video.sources import parse_source
from afss.events.event import Event
from afss.results.video import AnnotatedVideo, draw_tracks
from afss.web.app import MAX_STREAMS
from afss.web.event_log import MAX_EVENTS, EventLog
from afss.web.peers import user_of
from afss.web.server import serving
from tests.answering import counts
from tests.support import free_port, program, wait_for

PASSWORD, TOKEN = "hunter2-secret", "a-token-of-enough-length"
LINE = [[0.5, 0.0], [0.5, 1.0]]
CORNER = [[0.0, 0.001], [0.001, 0.0]]
CONFIG = """\
# Our site
model: {model}
loop: true
web: {{enabled: true, port: {port}}}
sources: [{low}]  # unnamed
cameras:
  # The busy one
  plaza: {medium}
  dead: "rtsp://admin:${{CAMERA_PASSWORD}}@127.0.0.1:{closed}/a"  # from the vault
"""


@contextmanager
def running(session, **options):
    thread = threading.Thread(target=lambda: sum(1 for _ in session), daemon=True)
    thread.start()
    try:
        with httpx.Client(base_url=session.config.web.url, timeout=90, **options) as client:
            wait_for(lambda: any(status.frames for status in session.cameras.values()), "frames")
            yield client
    finally:
        session.stop()
        thread.join()


@pytest.fixture(scope="module")
def site(running_ray, demo_model, scene_videos, tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "site.yaml"
    ports = {"port": free_port(), "closed": free_port()}
    path.write_text(CONFIG.format(model=demo_model, **ports, **scene_videos))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAMERA_PASSWORD", PASSWORD)
        session = afss.track(config=path)
        with running(session) as api:
            yield SimpleNamespace(api=api, path=path, session=session, **ports)


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update", "window-size=1280,1000"]
    for flag in flags + (["no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


@contextmanager
def folder_served(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def find(browser, selector):
    def shown():
        return [e for e in browser.find_elements(By.CSS_SELECTOR, selector) if e.is_displayed()]

    return wait_for(shown, selector)[0]


def test_status_health_and_metrics_tell_of_flowing_and_dead_cameras(site):
    wait_for(lambda: site.api.get("/api/cameras/dead").json()["state"] == "offline", "an outage")
    wait_for(lambda: site.api.get("/healthz").json()["flowing"] == 2, "both files")
    assert site.api.get("/healthz").json() == {"status": "degraded", "cameras": 3, "flowing": 2}
    assert site.api.get("/healthz?strict=true").status_code == 503
    wait_for(lambda: site.api.get("/api/cameras/plaza").json()["fps"] > 0, "a frame rate")
    plaza = site.api.get("/api/cameras/plaza").json()
    assert plaza["lag"] > 0 and set(plaza["decisions"]) <= set("FWS")
    families = text_string_to_metric_families(site.api.get("/metrics").text)
    up = next(family for family in families if family.name == "afss_camera_up")
    assert {s.labels["camera"]: s.value for s in up.samples} == {"dead": 0, "low": 1, "plaza": 1}
    assert site.api.get("/api/cameras/plaza/picture.jpg").content.startswith(b"\xff\xd8")
    assert "/api/cameras/{camera}/zones/{name}" in site.api.get("/openapi.json").json()["paths"]
    for url in ("/api/status", "/api/cameras/dead", "/api/events", "/metrics"):
        assert PASSWORD not in site.api.get(url).raise_for_status().text


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_other_sites_can_neither_read_nor_change(site, headers):
    assert site.api.get("/api/status", headers=headers).status_code == 403
    assert site.api.delete("/api/cameras/plaza", headers=headers).status_code == 403


@pytest.mark.parametrize(
    ("keys", "status", "cause"),
    [
        ({"source": __file__}, 422, "stream URL"),
        ({"source": f"file://{__file__}"}, 422, "stream URL"),
        ({"source": "0"}, 422, "stream URL"),
        ({"source": "rtsp://127.0.0.1:1/${CAMERA_PASSWORD}"}, 422, "only in the config"),
        ({"source": "rtsp://127.0.0.1:1/a\nmodel: b"}, 422, "control character"),
        ({"source": f"rtsp://a:{PASSWORD}@/a"}, 422, "host"),
        ({"policy": "module:Class"}, 422, "policy: this key"),
        ({"name": "../up"}, 422, "name: it must be safe"),
        ({"name": None}, 422, "name: "),
        ({"name": "PLAZA"}, 409, "already"),
        ({"classes": ["unicorn"]}, 422, "no class 'unicorn'"),
        ({"preset": "fasst"}, 422, "fast"),
        ({"max_fps": -1}, 422, "max_fps"),
        ({"classes": ["a" * 70_000]}, 413, "at most"),
    ],
)
def test_bad_cameras_are_refused_with_the_cause(site, keys, status, cause):
    before = site.path.read_text()
    camera = {"name": "new", "source": f"rtsp://a:{PASSWORD}@127.0.0.1:{site.closed}/a", **keys}
    reply = site.api.post("/api/cameras", json=camera)
    assert reply.status_code == status and cause in reply.json()["detail"]
    assert PASSWORD not in reply.text
    assert site.path.read_text() == before and len(site.session.cameras) == 3


def test_other_bad_requests_name_their_cause(site):
    api, door = site.api, "/api/cameras/plaza/lines/door"
    for reply, status, cause in [
        (api.put(door, json=[[0, 0], [2, 1]]), 422, "points.1.0"),
        (api.put(door, json=[[0, 0]]), 422, "at least 2"),
        (api.put(f"{door}%23", json=LINE), 422, "name"),
        (api.put(door, content="{", headers={"Content-Type": "application/json"}), 400, "JSON"),
        (api.put(door, content="[]"), 415, "Content-Type"),
        (api.put("/api/cameras/none/lines/door", json=LINE), 404, "no camera"),
        (api.delete(door), 404, "no line"),
        (api.get("/api/events?limit=0"), 422, "limit"),
    ]:
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text


def test_a_new_line_counts_streams_and_persists(site):
    for camera in ("plaza", "low"):
        reply = site.api.put(f"/api/cameras/{camera}/lines/middle", json=LINE)
        assert reply.json() == {"saved_to": str(site.path), "notice": None}
    with site.api.stream("GET", "/api/events/stream?type=crossing&camera=plaza") as stream:
        data = next(line for line in stream.iter_lines() if line.startswith("data: "))
    assert json.loads(data[6:])["line"] == "middle"
    assert 'afss_line_crossings_total{camera="plaza"' in site.api.get("/metrics").text
    saved, text = load_config(site.path), site.path.read_text()
    assert saved.sources == [] and saved.cameras["low"].lines["middle"].points[1] == (0.5, 1)
    for kept in ("# Our site", "# unnamed", "# The busy one", "${CAMERA_PASSWORD}", "# from the"):
        assert kept in text
    assert PASSWORD not in text


def test_a_line_that_has_counted_nothing_has_series_at_zero(site):
    site.api.put("/api/cameras/dead/lines/door", json=LINE).raise_for_status()
    families = text_string_to_metric_families(site.api.get("/metrics").text)
    crossings = next(family for family in families if family.name == "afss_line_crossings")
    assert [s.value for s in crossings.samples if s.labels["camera"] == "dead"] == [0] * 6


def test_a_line_keeps_its_counts_when_renamed_and_passes_none_on_when_deleted(site):
    api, lines = site.api, "/api/cameras/plaza/lines"

    def count(name):
        totals = api.get("/api/cameras/plaza").json()["totals"]["lines"][name]
        return sum(number for way in totals.values() for number in way.values())

    api.put(f"{lines}/first", json=LINE).raise_for_status()
    api.put(f"{lines}/taken", json=CORNER).raise_for_status()
    before = wait_for(lambda: count("first"), "a crossing")
    assert api.post(f"{lines}/first/rename", json={"name": "taken"}).status_code == 409
    api.post(f"{lines}/first/rename", json={"name": "second"}).raise_for_status()
    assert count("second") >= before
    assert {"first", "second"} & set(load_config(site.path).cameras["plaza"].lines) == {"second"}
    api.delete(f"{lines}/second").raise_for_status()
    api.put(f"{lines}/second", json=CORNER).raise_for_status()
    assert count("second") == 0
    wait_for(lambda: "second #2" in str(counts("--config", site.path)), "the old history")


def test_the_page_renames_a_line(site, browser):
    site.api.put("/api/cameras/low/lines/old", json=LINE).raise_for_status()
    browser.get(site.session.config.web.url)
    find(browser, "[data-camera=low] .open").click()
    find(browser, "#shapes [data-name=old] .edit").click()
    find(browser, "#draft [name=shape]").send_keys("er\n")
    find(browser, "#shapes [data-name=older]")
    assert {"old", "older"} & set(load_config(site.path).cameras["low"].lines) == {"older"}


@pytest.mark.skipif(os.geteuid(), reason="only root can act as another user")
def test_another_user_of_the_machine_gets_only_health_and_metrics(site):
    def status_for_nobody(request):
        script = f'exec 3<>/dev/tcp/127.0.0.1/{site.port}; printf "$0" >&3; head -1 <&3'
        request += " HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n"
        reply = subprocess.check_output(["bash", "-c", script, request], user=65534, cwd="/")
        return int(reply.split()[1])

    for request in ("GET /api/status", "GET /api/views", "DELETE /api/cameras/plaza"):
        assert status_for_nobody(request) == 403
    assert [status_for_nobody(f"GET {path}") for path in ("/healthz", "/metrics")] == [200, 200]


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_connection_has_an_owner_only_while_it_is_open(host):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, 0), family=family)
    except OSError:
        pytest.skip(f"this machine has no {host}")
    with listener, socket.create_connection(server := listener.getsockname()[:2]) as connection:
        client = connection.getsockname()[:2]
        assert user_of(client, server) == os.geteuid()
        connection.close()
        assert user_of(client, server) is None


def test_the_page_shows_pictures_and_draws_a_zone(site, browser):
    browser.get(site.session.config.web.url)
    find(browser, "[data-camera=plaza] canvas[data-frame]")
    assert find(browser, "[data-camera=dead] .state.bad").text == "offline"
    find(browser, "[data-camera=plaza] .open").click()
    find(browser, "#tools [data-kind=zones]").click()
    canvas = find(browser, "#editor canvas")
    step, taps = canvas.size["height"] // 4, webdriver.ActionChains(browser, duration=0)
    for x, y in [(0, -step), (0, step), (step, step)]:
        taps.move_to_element_with_offset(canvas, x, y).click()
    taps.perform()
    find(browser, "#save").click()
    find(browser, "#shapes [data-name=zone-1]")
    points = load_config(site.path).cameras["plaza"].zones["zone-1"].points
    assert sum(points, ()) == pytest.approx((0.5, 0.25, 0.5, 0.75, 0.64, 0.75), abs=0.01)
    find(browser, "#editor .close").click()
    pictures = "return [...document.querySelectorAll('#events img')].some(i => i.naturalWidth)"
    wait_for(lambda: browser.execute_script(pictures), "an event's picture")
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def test_the_browser_plays_an_annotated_video_with_its_boxes(browser, scene_videos, tmp_path):
    video = AnnotatedVideo(tmp_path, parse_source(str(scene_videos["static"])))
    box = afss.Track(1, "car", 0.9, (100, 100, 300, 200))
    for number in range(1, 26):
        video.write([afss.FrameResult("", number, 0, afss.Action.FULL, (box,) * (number > 20))])
    video.close()
    (tmp_path / "index.html").write_text('<video src="annotated.mp4" muted></video>')
    play = """
        const [video, done] = [document.querySelector("video"), arguments[0]];
        video.onended = () => {
          const pen = new OffscreenCanvas(640, 360).getContext("2d");
          pen.drawImage(video, 0, 0);
          const label = [...pen.getImageData(102, 98, 1, 1).data];
          done([video.videoWidth, video.videoHeight, video.duration, label.slice(0, 3)]);
        };
        video.play().catch((error) => done(String(error)));
    """
    with folder_served(tmp_path) as url:
        browser.get(url)
        played = browser.execute_async_script(play)
        browser.get("about:blank")
    drawn = np.zeros((360, 640, 3), np.uint8)
    draw_tracks(drawn, [box], (640, 360))
    colour = pytest.approx(drawn[98, 102, ::-1].tolist(), abs=30)
    assert played == [640, 360, pytest.approx(1, abs=0.01), colour]


def test_a_phone_adds_and_removes_a_camera(site, browser):
    phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    browser.get(site.session.config.web.url)
    find(browser, "[data-camera=plaza]")
    find(browser, "#add").click()
    find(browser, "#adder [name=camera]").send_keys("side door")
    url = f"rtsp://a:{PASSWORD}@127.0.0.1:{site.closed}/<b>bold"
    find(browser, "#adder [name=source]").send_keys(f"{url}\n")
    find(browser, "[data-camera='side door']")
    wait_for(lambda: "side door" in load_config(site.path).cameras, "the saving")
    assert "owner" in find(browser, "#notice").text and not site.path.stat().st_mode & 0o077
    assert browser.execute_script("return document.documentElement.scrollWidth") == 360
    find(browser, "[data-camera='side door'] .open").click()
    assert find(browser, "#editor-source").get_attribute("textContent").endswith("/<b>bold")
    assert PASSWORD not in browser.page_source
    find(browser, "#remove").click()
    browser.switch_to.alert.accept()
    wait_for(lambda: "side door" not in load_config(site.path).cameras, "the removal")
    assert "side door" not in site.session.cameras
    browser.get("about:blank")


def test_an_added_stream_flows_but_a_playlist_reaches_no_local_file(site, tmp_path):
    clip = tmp_path / "clip.ts"
    write_video(clip, (image for image, _ in SCENES["low"].frames(2)))
    for name, segment in {"remote": clip.name, "local": clip.as_uri()}.items():
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{segment}\n#EXT-X-ENDLIST\n"
        (tmp_path / f"{name}.m3u8").write_text(playlist)
    with folder_served(tmp_path) as url:
        for name in ("remote", "local"):
            camera = {"name": name, "source": f"{url}/{name}.m3u8"}
            assert site.api.post("/api/cameras", json=camera).status_code == 201
        cameras = site.session.cameras
        wait_for(lambda: cameras["remote"].frames and cameras["local"].errors, "both cameras")
        for name in ("remote", "local"):
            assert site.api.delete(f"/api/cameras/{name}").status_code == 200
    assert cameras["local"].frames == 0


def test_a_name_is_free_once_removed_and_an_unsaved_change_says_so(site, monkeypatch):
    camera = {"name": "again", "source": f"rtsp://127.0.0.1:{site.closed}/a"}
    assert site.api.post("/api/cameras", json=camera).status_code == 201
    assert site.api.delete("/api/cameras/again").status_code == 200
    moved = site.path.rename(site.path.with_suffix(".moved"))
    change = site.api.post("/api/cameras", json=camera).json()
    moved.rename(site.path)
    assert change["saved_to"] is None and "lost at a restart" in change["notice"]
    monkeypatch.setattr(site.session.config.web, "save_changes", False)
    assert site.api.delete("/api/cameras/again").json()["saved_to"] is None


def test_a_token_guards_a_run_whose_first_change_makes_its_config(
    running_ray, demo_model, scene_videos, browser, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("afss.yaml").write_text("# someone else's")
    web = {"enabled": True, "port": free_port(), "token": TOKEN}
    session = afss.track(scene_videos["static"], model=demo_model, loop=True, web=web)
    with running(session, headers={"Authorization": f"Bearer {TOKEN}"}) as api:
        for url in ("/api/status", "/metrics", "/api/views", "/api/events/stream"):
            assert httpx.get(f"{api.base_url}{url}").status_code == 401
            assert api.get(url, headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert httpx.get(f"{api.base_url}/healthz").json()["status"] == "ok"
        assert api.get("/api/status", headers={"Host": "box.example"}).status_code == 200
        browser.get(session.config.web.url)
        find(browser, "#login input").send_keys(f"{TOKEN}\n")
        find(browser, "[data-camera=static] canvas[data-frame]")
        change = api.put("/api/cameras/static/lines/middle", json=LINE).json()
    find(browser, "#lost")
    assert "afss run --config afss-2.yaml" in change["notice"]
    saved = load_config("afss-2.yaml")
    assert (saved.model, saved.loop, saved.web.port) == (demo_model, True, web["port"])
    assert list(saved.cameras["static"].lines) == ["middle"] and saved.web.token is None
    assert saved.events.dir == session.answers.folder
    assert Path("afss.yaml").read_text() == "# someone else's"


def test_a_read_only_server_with_no_frames_is_down(demo_model):
    web = {"enabled": True, "port": free_port(), "read_only": True}
    session = afss.track(model=demo_model, web=web)
    with (
        serving(session.site, session.controls),
        httpx.Client(base_url=session.config.web.url) as api,
    ):
        assert api.get("/healthz").status_code == 503
        assert "read_only" in api.delete("/api/cameras/any").json()["detail"]


def test_a_reader_that_leaves_gives_its_stream_back(demo_model):
    session = afss.track(model=demo_model, web={"enabled": True, "port": free_port()})
    with (
        serving(session.site, session.controls),
        httpx.Client(base_url=session.config.web.url) as api,
    ):

        def status():
            with api.stream("GET", "/api/events/stream") as reply:
                return reply.status_code

        with ExitStack() as readers:
            for _ in range(MAX_STREAMS):
                readers.enter_context(api.stream("GET", "/api/events/stream"))
            wait_for(lambda: status() == 429, "the limit")
        wait_for(lambda: status() == 200, "a free stream")


def test_unsafe_or_impossible_settings_stop_the_start(demo_model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for web, cause in [
            ({}, "port is in use"),
            ({"host": "0.0.0.0"}, "needs a token"),
            ({"token": "short"}, "16 to 512"),
        ]:
            web |= {"enabled": True, "port": taken.getsockname()[1]}
            with pytest.raises(UsageError, match=cause):
                list(afss.track(model=demo_model, web=web))


def test_a_stream_resumes_in_order_and_owns_up_to_gaps():
    log = EventLog(lambda camera: None)
    for number in range(MAX_EVENTS + 10):
        log.add(Event(f"e{number}", "track_start", "gate", 0.0))
    log.is_closed = True

    async def lines_after(last_id):
        chunks = [chunk async for chunk in log.stream(last_id, lambda record: True)]
        return [line for line in b"".join(chunks).decode().split("\n") if line[:2] in ("id", "ev")]

    last = MAX_EVENTS + 9
    assert asyncio.run(lines_after(f"e{last - 2}")) == [f"id: e{last - 1}", f"id: e{last}"]
    assert asyncio.run(lines_after("e3"))[:2] == ["event: gap", "id: e10"]
    assert asyncio.run(lines_after(None)) == []
