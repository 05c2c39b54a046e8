import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from cuecard import Agent, Client, ToolRegistry
from cuecard.errors import ProviderError
from cuecard.testing import ScriptedModel, call


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)  # the real one can be set only once
    return exporter.get_finished_spans


def test_an_agents_turn_holds_its_requests_and_tools_but_no_content(spans, provider, tmp_path):
    tools = ToolRegistry()
    tools.add("look", "Look", {"what": "str"}, lambda args: {}[args.what])
    provider.script(call("look", what="private"), "private")
    Agent(Client(provider.url), tools, "private", "m", store=tmp_path / "a.db", conversation_id="private").trigger(
        "private"
    )

    request, tool, _, turn = spans()
    assert [span.name for span in spans()] == ["chat m", "execute_tool look", "chat m", "invoke_agent"]
    assert {span.parent.span_id for span in spans()[:3]} == {turn.context.span_id}
    assert (request.kind, request.attributes["gen_ai.provider.name"]) == (trace.SpanKind.CLIENT, "openai")
    assert request.attributes["gen_ai.usage.input_tokens"] > 0
    assert (tool.attributes["error.type"], tool.status.is_ok) == ("KeyError", False)
    assert len({span.attributes["gen_ai.conversation.id"] for span in spans()}) == 1
    assert not any("private" in span.to_json() for span in spans())


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("claude", "anthropic"),
        ("google_ai", "gcp.gemini"),
        ("mistral", "mistral_ai"),
        ("xai", "x_ai"),
        ("azure", "azure.ai.openai"),
        ("deepseek", "deepseek"),
    ],
)
def test_a_provider_has_its_conventional_name(spans, provider, given, name):
    Agent(Client(provider.script("Hello").url, provider=given)).trigger("Hi")
    assert spans()[0].attributes["gen_ai.provider.name"] == name


def test_a_failed_request(spans):
    with pytest.raises(ProviderError):
        Agent(ScriptedModel(ProviderError("private"))).trigger("Hi")
    assert [span.attributes["error.type"] for span in spans()] == ["ProviderError"] * 2
    assert not any("private" in span.to_json() for span in spans())


def test_a_handoff_spans_its_turns_and_restarts(spans, play):
    script = """
    dialog main do
      agentloop(LLM.prompt(text: "Help", tools: [%{type: "task", task: "fail"}, %{type: "dialog", dialog: "bye"}]))
    end
    declare task fail, description: "Fail", in: %{type: "object"}, out: %{}
    task fail, do: fatal "private"
    declare dialog bye, description: "Bye"
    dialog bye do
      ask "Sure?"
      continue
    end
    """
    chat = play(script, [call("fail"), call("bye")]).start()
    began = chat.now
    chat.restart().wait(60).user("Yes")

    task, handoff = (span for span in spans() if span.name.startswith("execute_tool"))
    assert (task.name, task.status.is_ok, "cuecard.handoff" in task.attributes) == ("execute_tool fail", False, False)
    assert (handoff.name, handoff.attributes["cuecard.handoff"]) == ("execute_tool bye", True)
    assert handoff.start_time == began * 1e9
    assert "invoke_agent bot" in [span.name for span in spans()]
