"""Between our transcript and pydantic-ai's messages."""

import base64
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from pydantic_ai import messages as ai
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from patchjury.core.image import Image
from patchjury.core.text import well_formed
from patchjury.core.transcript import (
    Entry,
    Finish,
    Instructions,
    Observation,
    Prompt,
    Reply,
    ToolCall,
    Usage,
    is_sent_back,
)
from patchjury.models.prices import price, reports_cost

# Gemini withholds a call that it cannot parse, and would write the same one again unless told.
_BAD_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")


class Translator:
    """Remembers each entry's wire form, so a step translates only what is new."""

    def __init__(self, *, vision: bool, marks_cache: bool) -> None:
        self.vision = vision
        self.marks_cache = marks_cache
        self._responses: WeakKeyDictionary[Reply, ai.ModelResponse] = WeakKeyDictionary()
        self._parts: WeakKeyDictionary[Entry, ai.ModelRequestPart] = WeakKeyDictionary()

    def request(self, context: Sequence[Entry]) -> tuple[list[ai.ModelMessage], ModelRequestParameters]:
        instructions = context[0]
        assert isinstance(instructions, Instructions)
        messages: list[ai.ModelMessage] = []
        parts: list[ai.ModelRequestPart] = []
        for entry in context:
            if isinstance(entry, Prompt | Observation):
                _append(parts, self._parts.get(entry) or self._parts.setdefault(entry, self._part(entry)))
            elif is_sent_back(entry):
                response = self._responses.get(entry) or self._responses.setdefault(entry, _response(entry))
                messages += [ai.ModelRequest(parts), response]
                parts = []
        # Strict mode would make every optional argument required, and we check arguments ourselves.
        tools = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=dict(tool.parameters),
                strict=False,
            )
            for tool in instructions.tools
        ]
        system = [ai.InstructionPart(content=instructions.text)]
        parameters = ModelRequestParameters(function_tools=tools, instruction_parts=system)
        return [*messages, ai.ModelRequest(parts)], parameters

    def reply(self, model: str, response: ai.ModelResponse) -> Reply:
        response.parts = [_well_formed(part) for part in response.parts]
        counts = response.usage
        usage = Usage(1, counts.input_tokens, counts.output_tokens, counts.cache_read_tokens, counts.cache_write_tokens)
        signed = any(
            isinstance(part, ai.ThinkingPart) or getattr(part, "provider_details", None) for part in response.parts
        )
        listed = None if counts.unmeasured_requests else price(model, usage)
        return Reply(
            model,
            response.text or "",
            response.thinking or "",
            tuple(ToolCall(call.tool_call_id, call.tool_name, _arguments(call)) for call in response.tool_calls),
            _finish(response),
            replace(usage, cost_usd=float(counts.cost) if reports_cost(model) and counts.cost is not None else listed),
            native=ai.ModelMessagesTypeAdapter.dump_python([response], mode="json")[0] if signed else None,
        )

    def _part(self, entry: Prompt | Observation) -> ai.ModelRequestPart:
        pictures = [content for image in entry.images for content in self._picture(image)]
        if isinstance(entry, Observation):
            text = entry.text if entry.text.strip() else "(no output)"
            if not self.vision:
                text, pictures = "\n".join([text, *map(str, pictures)]), []
            return ai.ToolReturnPart(entry.tool, [text, *pictures] if pictures else text, entry.call_id)
        extras = [*pictures, ai.CachePoint()] if entry.shared and self.marks_cache else pictures
        return ai.UserPromptPart([entry.text, *extras] if extras else entry.text)

    def _picture(self, image: Image) -> list[ai.UserContent]:
        if not self.vision:
            return [f"[The picture {image.name} is not shown, because this model cannot take images.]"]
        return [ai.BinaryContent(base64.b64decode(image.base64), media_type=image.media_type)]


def _append(parts: list[ai.ModelRequestPart], part: ai.ModelRequestPart) -> None:
    """Join plain prompts: local servers' chat templates often refuse two user turns in a row, or drop a list."""
    match parts[-1:], part:
        case [ai.UserPromptPart(content=str(before))], ai.UserPromptPart(content=str(text)):
            parts[-1] = ai.UserPromptPart(f"{before}\n\n{text}")
        case _:
            parts.append(part)


def _response(reply: Reply) -> ai.ModelResponse:
    if reply.native:
        response = ai.ModelMessagesTypeAdapter.validate_python([reply.native])[0]
        assert isinstance(response, ai.ModelResponse)
        return response
    text = [ai.TextPart(reply.text)] if reply.text.strip() else []
    return ai.ModelResponse([*text, *(ai.ToolCallPart(c.name, c.arguments, c.id) for c in reply.calls)])


def _finish(response: ai.ModelResponse) -> Finish:
    if (response.provider_details or {}).get("finish_reason") in _BAD_CALLS:
        return "malformed"
    if response.finish_reason == "length":
        return "cut_off"
    return "refused" if response.finish_reason == "content_filter" else "complete"


def _arguments(call: ai.ToolCallPart) -> str:
    return json.dumps(call.args) if isinstance(call.args, dict) else call.args or "{}"


def _well_formed(part: Any) -> Any:
    if isinstance(part, ai.TextPart | ai.ThinkingPart):
        return replace(part, content=well_formed(part.content))
    if isinstance(part, ai.ToolCallPart):
        return replace(part, args=well_formed(_arguments(part)), tool_name=well_formed(part.tool_name))
    return part
