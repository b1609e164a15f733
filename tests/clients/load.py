"""Many long requests through a router and two workers. It fails unless all complete, those that are
checked equal their replies alone, and each worker's memory stays inside its plan."""

import argparse
import json
import random
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fleet import BUILD, OPENER, Fleet

ARRIVALS_PER_S = 15.7
SENTENCE = "the sea was calm and a ship came in at dusk with salt rope tar or wine on board"


def post(url: str, body: dict[str, Any]) -> urllib.request.Request:
    return urllib.request.Request(
        url, json.dumps(body).encode(), {"Content-Type": "application/json"}
    )


def generate(url: str, body: dict[str, Any]) -> Any:
    """The last event of its stream."""
    with OPENER.open(post(url + "/generate", body)) as response:
        *_, last, done = (line for line in response if line.strip())
    assert done.strip() == b"data: [DONE]"
    return json.loads(last.removeprefix(b"data: "))


def make_requests(url: str, count: int, reuse: bool) -> list[dict[str, Any]]:
    """With `reuse`, every other one starts with the same 1,536 tokens."""
    draw = random.Random(1)
    words = SENTENCE.split()

    def ask(path: str, body: dict[str, Any]) -> Any:
        with OPENER.open(post(url + path, body)) as response:
            return json.load(response)

    def tokens(length: int) -> list[int]:
        return ask("/tokenize", {"prompt": " ".join(draw.choices(words, k=length))})["tokens"][
            :length
        ]

    common = tokens(1536)
    requests = []
    for i in range(count):
        length = draw.randint(2048, 4096)
        ids = ((common if reuse and i % 2 else []) + tokens(length))[:length]
        sampling = {"max_new_tokens": draw.randint(512, 1024), "ignore_eos": True}
        requests.append(
            {
                "text": ask("/detokenize", {"tokens": ids})["prompt"],
                "sampling_params": sampling | {"temperature": i % 3, "sampling_seed": i},
                "return_logprob": True,
                "stream": True,
            }
        )
    return requests


def run(fleet: Fleet, requests: int, reuse: bool, checks: int) -> None:
    forgetful = ("cache.persist=false", "server.kept_prompts=0")
    # No more than this load needs, so that the plan has little to spare.
    limits = ("server.body_mib=4", "server.connections=208")
    workers = [fleet.worker(*limits, *(() if reuse else forgetful)) for _ in range(2)]
    url = fleet.router(workers)
    bodies = make_requests(workers[0].url, requests, reuse)
    draw = random.Random(2)
    start = time.monotonic()
    with ThreadPoolExecutor(requests) as pool:
        futures = []
        for body in bodies:
            futures.append(pool.submit(generate, url, body))
            time.sleep(draw.expovariate(ARRIVALS_PER_S))
    replies = [future.result() for future in futures]
    for body, reply in zip(bodies, replies, strict=True):
        assert reply["meta_info"]["completion_tokens"] == body["sampling_params"]["max_new_tokens"]

    def total(key: str) -> int:
        return sum(reply["meta_info"][key] for reply in replies)

    print(
        f"{'with' if reuse else 'without'} reuse: {requests} requests in "
        f"{time.monotonic() - start:.0f} s, {total('prompt_tokens')} tokens in "
        f"({total('cached_tokens')} reused), {total('completion_tokens')} out"
    )
    for worker in workers:
        peak, planned = worker.metric("peak_resident_bytes"), worker.metric("planned_bytes")
        print(
            f"  a worker gave {worker.metric('completion_tokens_total'):.0f} tokens, and peaked at "
            f"{peak / 2**20:.0f} MiB of the {planned / 2**20:.0f} planned"
        )
        assert peak <= planned
        worker.process.terminate()
        assert worker.process.wait() == 0

    alone = fleet.worker(*forgetful, "speculation.mode=off")
    for i in draw.sample(range(requests), min(checks, requests)):
        own = generate(alone.url, bodies[i])["meta_info"]["output_token_logprobs"]
        assert own == replies[i]["meta_info"]["output_token_logprobs"], f"request {i} differs"
    print(f"  {min(checks, requests)} replies equal theirs alone, bit for bit")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--model", help="by default, a tiny one with random weights")
    parser.add_argument("--requests", type=int, default=200)
    parser.add_argument("--checks", type=int, default=200, help="how many to ask again, alone")
    parser.add_argument("--build", type=Path, default=BUILD)
    arguments = parser.parse_args()
    for reuse in (True, False):
        with Fleet(arguments.model, arguments.build) as fleet:
            run(fleet, arguments.requests, reuse, arguments.checks)


if __name__ == "__main__":
    main()
