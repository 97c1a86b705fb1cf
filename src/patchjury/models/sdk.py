"""Sparing the providers' SDKs work that they would do again at every step."""

from typing import Any

from pydantic_ai.models import Model


def tune(model: Model) -> dict[str, Any]:
    """Turn the SDK's retries off: it would retry even a spent quota. Return what each request must still say."""
    client: Any = getattr(model, "client", None)
    sdk = type(client).__module__.partition(".")[0]
    if sdk not in ("anthropic", "openai"):
        return {"max_retries": 0}
    # As a request's option, this would make a new client each time.
    client.max_retries = 0
    if sdk == "openai":
        from pydantic_ai.models.openai import OpenAIChatModel

        if isinstance(model, OpenAIChatModel):
            _send_unexamined(client.chat.completions, "messages")
        else:
            _send_unexamined(client.responses, "input")
    return {}


def _send_unexamined(resource: Any, history: str) -> None:
    """The SDK walks each argument against its types, except `extra_body`. Ours are long, and plain JSON already."""
    create = resource.create

    def create_quickly(**arguments: Any) -> Any:
        moved = {name: arguments[name] for name in (history, "tools") if isinstance(arguments.get(name), list)}
        extra_body = moved | (arguments.get("extra_body") or {})
        return create(**arguments | {name: [] for name in moved} | {"extra_body": extra_body})

    resource.create = create_quickly
