"""Starts workers and a router on loopback, and ends them."""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
# A proxy in the environment must not see any of this.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url: str) -> str:
    with OPENER.open(url, timeout=60) as response:
        return response.read().decode()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Worker:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout is not None
        self.process = process
        self.url: str = json.loads(process.stdout.readline())["url"]

    def metric(self, name: str) -> float:
        lines = get(self.url + "/metrics").splitlines()
        return next(float(x.split()[-1]) for x in lines if x.startswith(f"longhaul_{name} "))


class Fleet(contextlib.ExitStack):
    def __init__(self, model: str | None = None, build: Path = BUILD) -> None:
        super().__init__()
        self.build = build
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.model = model or str(self.folder / "tiny")
        if model is None:
            subprocess.run([build / "tests/bin/write_tiny_model", self.model], check=True)

    def start(self, words: list[str], env: dict[str, str] | None = None) -> "subprocess.Popen[str]":
        process = self.enter_context(
            subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=env)
        )
        self.callback(process.kill)
        return process

    def command(self, name: str, *settings: str) -> list[str]:
        """It has a cache folder of its own, unless a setting gives one."""
        words = [str(self.build / "bin/longhaul"), name, "--json"]
        words += ["-m", self.model, "--device", "cpu", "--threads", "1"]
        words += ["--set", "search.embedder=off", "--set", "search.reranker=off"]
        for setting in (f"cache.dir={tempfile.mkdtemp(dir=self.folder)}", *settings):
            words += ["--set", setting]
        return words

    def worker(self, *settings: str, env: dict[str, str] | None = None) -> Worker:
        return Worker(self.start([*self.command("serve", *settings), "--port", "0"], env))

    def router(self, workers: list[Worker]) -> str:
        """As docs/server.md has it. Gives its URL once it knows every worker."""
        port = free_port()
        process = self.start(
            [sys.executable, "-m", "sglang_router.launch_router", "--policy", "cache_aware"]
            + ["--worker-urls", *(worker.url for worker in workers)]
            + ["--host", "127.0.0.1", "--port", str(port)]
            + ["--prometheus-host", "127.0.0.1", "--prometheus-port", str(free_port())]
            + ["--request-timeout-secs", "86400", "--log-level", "error"],
            {},
        )
        url = f"http://127.0.0.1:{port}"
        for _ in range(1200):
            assert process.poll() is None, "the router has ended"
            with contextlib.suppress(OSError):
                known = json.loads(get(url + "/workers"))["workers"]
                if sum(worker["is_healthy"] for worker in known) == len(workers):
                    return url
            time.sleep(0.1)
        raise TimeoutError("the router has not found its workers")
