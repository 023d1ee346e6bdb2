"""What a command costs when it has a fresh llama-server to itself, counted alike for every client."""

import http.client
import json
import os
import resource
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

HOST = "127.0.0.1"
CONTEXT = 768  # tokens for each slot, on average: the slots share one pool


@dataclass(frozen=True)
class Server:
    program: str
    gguf: str
    slots: int
    port: int  # of the proxy. Stored replies are keyed by it.

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/v1"


@dataclass
class Cost:
    sent: int = 0  # prompt tokens, as a hosted model would bill them: once for a call, whatever its `n`
    computed: int = 0  # of those, the ones that the server had not cached
    unshared: int = 0  # `sent`, had each sample been a call of its own
    written: int = 0
    server_seconds: float = 0
    client_seconds: float = 0


def run(command: Sequence[str], server: Server, folder: Path, cost: Cost) -> None:
    """Run a client in `folder`, adding to `cost` even if it fails or is interrupted."""
    with (
        _llama(server, folder / f"server-{server.port}.log") as (port, process),
        _proxy(server.port, port, cost),
    ):
        loading, before, written = sum(process.cpu_times()[:2]), _children_seconds(), cost.written
        try:
            subprocess.run(command, cwd=folder, check=True)
        finally:
            cost.client_seconds += _children_seconds() - before
            cost.server_seconds += sum(process.cpu_times()[:2]) - loading
            # A reply's `usage` counts only its first sample, and this counter no stream that was hung up on.
            if cost.written == written:  # each step streams all of its calls, or none
                lines = _get(port, "/metrics")[1].decode().splitlines()
                counters = dict(line.split() for line in lines if not line.startswith("#"))
                cost.written += int(float(counters["llamacpp:tokens_predicted_total"]))


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextmanager
def _calling(port: int, method: str, path: str, body: bytes | None) -> Iterator[http.client.HTTPResponse]:
    with closing(http.client.HTTPConnection(HOST, port)) as connection:
        connection.request(method, path, body, {"Content-Type": "application/json"})
        with connection.getresponse() as response:
            yield response


def _get(port: int, path: str) -> tuple[int, bytes]:
    with _calling(port, "GET", path, None) as response:
        return response.status, response.read()


@contextmanager
def _llama(server: Server, log: Path) -> Iterator[tuple[int, psutil.Process]]:
    """One thread, since idle ones spin and would be counted."""
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    flags = f"--host {HOST} --port {port} -t 1 -np {server.slots} -c {CONTEXT * max(server.slots, 32)}"
    # From 32 tokens on, a batch goes to kernels that attend over all the slots' caches, which costs more.
    flags += " --kv-unified --flash-attn on --ubatch-size 31 --cache-ram 1024 --metrics --no-webui"
    threads = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    with log.open("a") as out:
        # In a session of its own, it outlives Ctrl-C for long enough to be read.
        process = psutil.Popen(
            [server.program, "-m", server.gguf, *flags.split()],
            stdout=out,
            stderr=out,
            env=os.environ | threads,
            start_new_session=True,
        )
    try:
        while process.poll() is None:
            with suppress(ConnectionError):
                if _get(port, "/health")[0] == 200:
                    break
            time.sleep(0.5)
        else:
            sys.exit(f"llama-server did not start: see {log}.")
        yield port, process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()


@contextmanager
def _proxy(port: int, target: int, cost: Cost) -> Iterator[None]:
    """The server's own counters leave out cached prompts, and count a shared one for each sample."""
    counting = threading.Lock()

    class Forward(BaseHTTPRequestHandler):
        def send_response(self, code: int, message: str | None = None) -> None:
            """Without a `Server` header of the proxy's own: a client knows llama.cpp by that."""
            self.send_response_only(code, message)

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            last = b"{}"
            with suppress(ConnectionError), _calling(target, self.command, self.path, body) as response:
                self.send_response(response.status)
                for name in "Content-Type", "Server":
                    self.send_header(name, response.headers[name])
                self.end_headers()
                for line in response:  # a whole reply, or an event of a stream, whose client may hang up
                    last = line.removeprefix(b"data:").strip() or last
                    self.wfile.write(line)
            if "completion" in self.path:
                with counting:
                    _count(json.loads(last), cost)

        do_GET = do_POST

        def log_message(self, *_: object) -> None:
            pass

    class Proxy(ThreadingHTTPServer):
        request_queue_size = 256

    with Proxy((HOST, port), Forward) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            proxy.shutdown()


def _count(reply: dict, cost: Cost) -> None:
    """An OpenAI-style reply, or the last event of one of HPB's streams. An error costs nothing."""
    if usage := reply.get("usage"):
        sent, cached = usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]
    elif timings := reply.get("timings"):
        sent, cached = reply["tokens_evaluated"], timings["cache_n"]
        cost.written += reply["tokens_predicted"]
    else:
        return
    cost.sent += sent
    cost.computed += sent - cached
    cost.unshared += sent * len(reply.get("choices", [reply]))
