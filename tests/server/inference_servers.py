"""Stand-ins for vLLM and SGLang over a tiny model, with those servers' defaults, limits and refusals."""

import json
import math
import random
import threading
from contextlib import suppress
from http.server import ThreadingHTTPServer

from tokenizers import Tokenizer

from server.mock_server import Handler

END = 0
# What fills a request's gaps: a generation_config.json like Qwen2.5's.
GENERATION_CONFIG = {"temperature": 0.7, "top_p": 0.8, "top_k": 3, "repetition_penalty": 1.5}


class RefusalError(Exception):
    pass


class InferenceServer(ThreadingHTTPServer):
    request_queue_size = 64
    owner = ""
    computing = threading.Lock()

    def __init__(self, oracle, root, *, context=64, max_logprobs=20):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.oracle, self.root, self.context, self.max_logprobs = oracle, root, context, max_logprobs
        self.texts = list(oracle.texts)
        self.bodies, self.paths = [], []
        self.before = lambda body: None  # may wait, or return a status and a document to fail with
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.002,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def write(self, prompt, given, length, allowed=None, *, raw):
        """Yield each token with the log-probabilities that are reported: the model's own if `raw`."""
        used, tokens = GENERATION_CONFIG | given, list(prompt)
        chance = random.Random(given.get("seed"))
        for _ in range(length):
            with self.computing:
                own = self.oracle.logprobs(tuple(tokens)).tolist()
            scores = [v * used["repetition_penalty"] if t in tokens else v for t, v in enumerate(own)]
            scores = [v / (used["temperature"] or 1) for v in scores]
            total = math.log(sum(map(math.exp, scores)))
            ranked = [t for t in likeliest(scores) if not allowed or t in allowed]
            kept, mass = [], 0
            for token in ranked[: 1 if not used["temperature"] else max(used["top_k"], 0) or None]:
                if mass < used["top_p"]:
                    kept.append(token)
                    mass += math.exp(scores[token] - total)
            tokens += chance.choices(kept, [math.exp(scores[t]) for t in kept])
            yield tokens[-1], own if raw else [v - total for v in scores]
            if tokens[-1] == END:
                return


def likeliest(logprobs):
    return sorted(range(len(logprobs)), key=lambda token: -logprobs[token])


class Vllm(InferenceServer):
    owner, path = "vllm", "/v1/completions"
    shift = 0  # as with --logprobs-mode raw_logits

    def get(self, path):
        card = {"id": "alias", "owned_by": self.owner, "root": self.root, "max_model_len": self.context}
        return {"/v1/models": {"object": "list", "data": [card]}}.get(path)

    def detokenize(self, text):
        return {"prompt": text}

    def generate(self, body):
        prompt, length = body["prompt"], body.get("max_tokens", 16)
        if isinstance(prompt, str):
            prompt = Tokenizer.from_file(f"{self.root}/tokenizer.json").encode(prompt).ids
        if len(prompt) + length > self.context:
            raise RefusalError(
                f"This model's maximum context length is {self.context} tokens. However, you requested "
                f"{len(prompt) + length} tokens ({len(prompt)} in the messages, {length} in the completion)."
            )
        return (self._events if body.get("stream") else self._whole)(body, prompt, length)

    def _whole(self, body, prompt, length):
        choices, written = [], 0
        for index in range(body.get("n", 1)):
            given = body | {"seed": body.get("seed", 0) + index}
            tokens = [token for token, _ in self.write(prompt, given, length, raw=True)]
            text, written = "".join(self.texts[t] for t in tokens if t != END), written + len(tokens)
            choices.append({"text": text, "finish_reason": "stop" if END in tokens else "length"})
        return {"choices": choices, "usage": {"prompt_tokens": len(prompt), "completion_tokens": written}}

    def _events(self, body, prompt, length):
        """The engine checks `logprobs` once the stream has begun."""
        if (width := body["logprobs"]) > self.max_logprobs:
            said = f"Requested sample logprobs of {width}, which is greater than max allowed: "
            said += str(self.max_logprobs)
            yield {"error": {"message": said, "type": "BadRequestError", "param": "logprobs", "code": 400}}
            return
        name = "token_id:{}".format if body.get("return_tokens_as_token_ids") else self.texts.__getitem__
        for token, logprobs in self.write(prompt, body, length, body.get("allowed_token_ids"), raw=True):
            top = {name(t): logprobs[t] + self.shift for t in [token, *likeliest(logprobs)[:width]]}
            found = {"tokens": [name(token)], "token_logprobs": [top[name(token)]], "top_logprobs": [top]}
            text = "" if token == END else self.texts[token]
            yield {"object": "text_completion", "choices": [{"index": 0, "text": text, "logprobs": found}]}


class Sglang(InferenceServer):
    owner, path = "sglang", "/generate"
    PARAMETERS = frozenset(
        {"max_new_tokens", "stop", "min_p", "frequency_penalty", "presence_penalty", *GENERATION_CONFIG}
    )

    def get(self, path):
        card = {"id": "alias", "owned_by": self.owner, "root": "alias", "max_model_len": self.context}
        details = {"model_path": self.root, "tokenizer_path": self.root, "is_generation": True}
        adapter = {"id": "tuned", "owned_by": self.owner, "root": "/lora", "parent": "alias"}
        return {"/v1/models": {"object": "list", "data": [card, adapter]}, "/get_model_info": details}.get(
            path
        )

    def detokenize(self, text):
        return {"text": text}

    def generate(self, body):
        prompt, given = body["input_ids"], body["sampling_params"]
        length = given.get("max_new_tokens", 128)
        for name in given.keys() - self.PARAMETERS:
            raise RefusalError(f"SamplingParams.__init__() got an unexpected keyword argument '{name}'")
        if given.get("top_k") == 0:
            raise RefusalError("top_k must be -1 (disable), or at least 1, got 0.")
        if len(prompt) >= self.context - 6 or len(prompt) + length >= self.context:
            raise RefusalError(
                f"Requested token count exceeds the model's maximum context length of {self.context} tokens."
            )
        if (width := body["top_logprobs_num"]) > len(self.texts):
            raise RefusalError("selected index k out of range")
        text, chosen, tops = "", [], []
        for token, logprobs in self.write(prompt, given, length, raw=False):
            chosen.append([logprobs[token], token, None])
            tops.append([[logprobs[t], t, None] for t in likeliest(logprobs)[:width]])
            text += "" if token == END else self.texts[token]
            if any(stop in text for stop in given.get("stop") or ()):
                break
        found = (
            {"output_token_logprobs": chosen, "output_top_logprobs": tops} if body["return_logprob"] else {}
        )
        return {"text": text, "meta_info": {"prompt_tokens": len(prompt), **found}}


class _Handler(Handler):
    def do_GET(self):
        self.server.paths.append(self.path)
        found = self.server.get(self.path)
        self.reply(*((200, found) if found else (404, {"detail": "Not Found"})), {})

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.paths.append(self.path)
        if self.path == "/detokenize" and server.texts:
            return self.reply(200, server.detokenize("".join(server.texts[t] for t in body["tokens"])), {})
        if self.path != server.path:
            return self.reply(404, {"detail": "Not Found"}, {})
        server.bodies.append(body)
        with suppress(ConnectionError):  # the client hangs up
            if fault := server.before(body):
                return self.reply(*fault, {})
            try:
                answer = server.generate(body)
            except RefusalError as error:
                return self.reply(400, {"error": {"message": str(error)}}, {})
            if isinstance(answer, dict):
                return self.reply(200, answer, {})
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream; charset=utf-8")
            self.end_headers()
            for event in answer:
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
            self.wfile.write(b"data: [DONE]\n\n")
        return None
