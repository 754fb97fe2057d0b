"""Private: a client for an OpenAI-compatible chat endpoint. It sends its text to that address."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

import httpx2

from privlab.data.text import printable
from privlab.errors import InputError

KEY_VARIABLE = "PRIVLAB_CHAT_KEY"
TIMEOUT = httpx2.Timeout(600, connect=10)  # seconds; a model may think for minutes
# The client backs off from 0.5 to 8 seconds, so the first outlasts a limit per minute.
RETRIES, TRIAL_RETRIES = 14, 4
# Tokens on top of the answer's own. They grow by steps, since a server refuses a limit that does
# not fit its model's context.
THINKING = (0, 1024, 4096, 16384)
TAG = "(?:think|thinking|thought|reasoning)"
Usable = Callable[[str], object]  # true of a reply that is in the form asked for


def without_thoughts(reply: str) -> str:
    """A chat template may have opened the block, and a reply that was cut off never closes it."""
    after = re.split(rf"[<\[]/{TAG}[>\]]", reply, flags=re.IGNORECASE)[-1]
    return re.split(rf"[<\[]{TAG}[>\]]", after, flags=re.IGNORECASE)[0].strip()


@dataclass(frozen=True)
class Endpoint:
    """The key comes from the environment, because parameters are written into a run's results."""

    url: str  # such as http://localhost:8000/v1
    model: str
    # Given what identifies a reply, how to get it, and whether one is usable. It may keep them.
    recall: Callable[[object, Callable[[], str], Usable], str] = lambda key, ask, usable: ask()

    def cache_key(self) -> str:
        """No stage that asks is reused, as it may lack marks. Its usable replies are."""
        return uuid4().hex

    def check(self) -> None:
        """Raises InputError for what can be seen to be wrong without sending anything."""
        try:
            parts = urlsplit(self.url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise InputError("the endpoint must be an address such as http://localhost:8000/v1")
        if parts.username or parts.password or parts.query:
            raise InputError(f"leave credentials out of the endpoint's address: set {KEY_VARIABLE}")
        if not self.model:
            raise InputError(f"name the model to ask at {self.url}")
        if not re.fullmatch("[ -~]+", _key()):  # the error for a bad header would quote it
            raise InputError(f"{KEY_VARIABLE} has a character that no key can have")
        _library()

    def ask(self, messages: list[str], max_new_tokens: int, usable: Usable = bool) -> list[str]:
        """The reply to each message, in a conversation of its own."""

        def reply_to(message: str) -> str:
            ask = partial(session.reply, message, max_new_tokens)
            return self.recall(("reply", self.url, self.model, message), ask, usable)

        with self._session(RETRIES) as session:
            return list(map(reply_to, messages))

    def trial(self, message: str, max_new_tokens: int, usable: Usable) -> None:
        """Raises InputError unless the model gives a usable reply now, whatever is cached."""
        with self._session(TRIAL_RETRIES) as session:
            if not usable(reply := session.reply(message, max_new_tokens)):
                said = f"did not answer a trial question in the form asked for: {_quoted(reply)}"
                raise InputError(f"{self.model} at {self.url} {said}")

    @contextmanager
    def _session(self, retries: int) -> Iterator["_Session"]:
        self.check()
        openai = _library()
        # This client follows no redirect, which would take the text to an address nobody named.
        http = httpx2.Client(event_hooks={"request": [_own_headers]})
        try:
            with openai.OpenAI(
                base_url=self.url,
                api_key=_key(),
                http_client=http,
                timeout=TIMEOUT,
                max_retries=retries,
            ) as client:
                yield _Session(self, client)
        except openai.APIStatusError as error:
            hint = f"; set {KEY_VARIABLE}" if error.status_code in (401, 403) else ""
            said = _quoted(error.response.headers.get("Location") or error.response.text)
            raise InputError(f"{self.url} answered {error.status_code}{hint}: {said}") from None
        except openai.APIError as error:
            raise InputError(f"cannot reach {self.url}: {error}") from None


@dataclass
class _Session:
    """Learns from a model's refusals how it must be asked. Its name does not tell."""

    endpoint: Endpoint
    client: Any
    limit: str = "max_tokens"  # the name that every older server knows
    greedy: bool = True
    thinking: int = 0

    def reply(self, message: str, max_new_tokens: int) -> str:
        fault = ""
        for thinking in THINKING[THINKING.index(self.thinking) :]:
            try:
                text, reason = self._completion(message, max_new_tokens + thinking)
            except _library().BadRequestError as error:
                if not fault:
                    raise
                fault += f", and refused to write more: {_quoted(error.response.text)}"
                break
            if text and reason not in ("length", "content_filter"):
                self.thinking = thinking
                return text
            if reason == "content_filter":
                fault = "gave a reply that its content filter cut off"
                break
            what = "a reply that was cut off" if text else "an empty reply"
            fault = f"gave {what}, with room for {max_new_tokens + thinking:,} tokens"
        raise InputError(f"{self.endpoint.model} at {self.endpoint.url} {fault}")

    def _completion(self, message: str, tokens: int) -> tuple[str, str | None]:
        """The answer, and why the model stopped."""
        openai = _library()
        body = {"model": self.endpoint.model, "messages": [{"role": "user", "content": message}]}
        options = {self.limit: tokens} | ({"temperature": 0} if self.greedy else {})
        try:
            # Unparsed, since the library's own types take any JSON for a completion.
            response = self.client.post(
                "/chat/completions", body=body | options, cast_to=httpx2.Response
            )
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            said = error.response.text.casefold()
            if self.limit == "max_tokens" and re.search("max_(completion_)?tokens", said):
                self.limit = "max_completion_tokens"
            elif self.greedy and "temperature" in said:
                self.greedy = False
            else:
                raise
            return self._completion(message, tokens)
        try:
            choice = response.json()["choices"][0]
            content = choice["message"].get("content") or ""
            if isinstance(content, list):  # of thoughts and texts
                content = "".join(part["text"] for part in content if part["type"] == "text")
            return without_thoughts(content), choice.get("finish_reason")
        except (ValueError, LookupError, TypeError, AttributeError):
            url = self.endpoint.url
            raise InputError(f"{url} did not answer as a chat endpoint; most end in /v1") from None


def _key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip() or "no-key-is-set"


def _own_headers(request: httpx2.Request) -> None:
    """The library takes headers of any name from OPENAI_* variables, so none of its own is sent."""
    ours = {"Authorization": f"Bearer {_key()}", "User-Agent": "privlab"}
    ours |= dict.fromkeys(["Accept", "Content-Type"], "application/json")
    plain = httpx2.Request(request.method, request.url, headers=ours, content=request.read())
    request.headers = plain.headers


def _quoted(said: str) -> str:
    return printable(" ".join(said.replace(_key(), "…").split())[:200])


def _library() -> Any:
    try:
        import openai
    except ImportError:
        raise InputError("a chat endpoint needs the extra `chat`: pip install openai") from None
    return openai
