"""Scripted models that are as strict as the vendors, written from their SDKs and documentation."""

from tests.support.vendors.chat import ChatModel
from tests.support.vendors.gemini import GeminiModel
from tests.support.vendors.messages import AnthropicModel
from tests.support.vendors.responses import ResponsesModel

VENDORS = {
    "chat": ChatModel,
    "responses": ResponsesModel,
    "anthropic": AnthropicModel,
    "gemini": GeminiModel,
}
