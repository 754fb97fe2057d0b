"""Private: a client for an OpenAI-compatible chat endpoint. It sends its text to that address."""

import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from privlab.errors import InputError

KEY_VARIABLE = "PRIVLAB_CHAT_KEY"
PATIENCE = 120  # seconds


@dataclass(frozen=True)
class Endpoint:
    """The key comes from the environment, because parameters are written into a run's results."""

    url: str  # such as http://localhost:8000/v1
    model: str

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
        _library()

    def ask(self, messages: list[str], most_tokens: int) -> list[str]:
        """The reply to each message, in a conversation of its own, at temperature 0."""
        self.check()
        openai = _library()
        # Left to itself, the library would send the user's OpenAI account to any address.
        account = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project"], openai.omit)
        key = os.environ.get(KEY_VARIABLE) or "no-key-is-set"
        try:
            with openai.OpenAI(
                base_url=self.url, api_key=key, default_headers=account, timeout=PATIENCE
            ) as client:
                return [self._reply(client, message, most_tokens) for message in messages]
        except openai.APIStatusError as error:
            hint = f"; set {KEY_VARIABLE}" if error.status_code in (401, 403) else ""
            said = " ".join(error.response.text.replace(key, "…").split())[:200]
            raise InputError(f"{self.url} answered {error.status_code}{hint}: {said}") from None
        except openai.APIError as error:
            raise InputError(f"cannot reach {self.url}: {error}") from None

    def _reply(self, client: Any, message: str, most_tokens: int) -> str:
        reply = client.chat.completions.create(
            model=self.model,
            messages=[{"role": "user", "content": message}],
            max_tokens=most_tokens,
            temperature=0,
        )
        if not getattr(reply, "choices", None):
            raise InputError(f"{self.url} did not answer as a chat endpoint; most end in /v1")
        return reply.choices[0].message.content or ""


def _library() -> Any:
    try:
        import openai
    except ImportError:
        raise InputError("a chat endpoint needs the extra `chat`: pip install openai") from None
    return openai
