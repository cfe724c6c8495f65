"""Language models for people who work in Jupyter.

Each public name is imported when it is first used, so that importing the package, or `%load_ext rig_nb`, is
quick. Editors and type checkers see the same names in `__init__.pyi`.
"""

import sys
from importlib import import_module

from .advice import recommend_magics

__version__ = "0.1.0"

_NAMES = {
    "rig_nb_providers.fake": "FakeModel Refusal",
    "rig_nb_providers.registry": "add_provider model provider providers",
    "rig_nb_providers.types.billing": "Billing",
    "rig_nb_providers.types.errors": "InputError ProviderError RigError",
    "rig_nb_providers.types.events": "Done Progress ReasoningDelta Retrying Start TextDelta ToolCallDelta",
    "rig_nb_providers.types.info": "ModelInfo Prices",
    "rig_nb_providers.types.messages": "Audio Citation Document Image Message Reasoning "
    "Search Text ToolCall ToolResult Video",
    "rig_nb_providers.types.model": "Model",
    "rig_nb_providers.types.request": "CompletionRequest ToolDefinition",
    "rig_nb_providers.types.response": "CompletionResponse Usage",
    ".agents.hooks": "Hook Skip Stop",
    ".agents.mcp_server": "MCPServer",
    ".agents.memory": "Fact InMemoryStorage MemoryStorage SQLiteStorage",
    ".agents.tools": "Tool",
    ".api.agent": "Agent Finished",
    ".api.batches": "abatches batches",
    ".api.check": "acheck check",
    ".api.compare": "acompare compare",
    ".api.configure": "configure",
    ".api.embed": "aembed embed",
    ".api.evaluate": "aevaluate evaluate",
    ".api.extract": "aextract extract",
    ".api.generate": "agenerate generate",
    ".api.login": "login logout",
    ".api.mcp": "mcp",
    ".api.memory": "forget memories",
    ".api.prompt": "aprompt conversation prompt",
    ".api.read": "aread read",
    ".api.runs": "cost runs",
    ".api.shares": "shares",
    ".api.themes": "athemes themes",
    ".errors": "BudgetExceeded ExtractionStopped InvalidOutput MCPError NotStored StoreError TurnLimitExceeded",
    ".evaluation.result": "Evaluation",
    ".evaluation.shares": "Shares",
    ".evaluation.themes": "Themes",
    ".jobs.background": "Background",
    ".magics": "load_ipython_extension",
    ".panels.chat": "chat_panel",
    ".panels.compare": "compare_panel",
    ".panels.review": "review",
    ".panels.runs": "runs_panel",
    ".results.comparison": "Comparison",
    ".results.dry_run": "DryRun",
    ".results.run": "Run",
    ".results.turn": "ToolUse Turn",
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names.split()}

__all__ = sorted([*_MODULE_OF, "cache"])

recommend_magics()
if "IPython" in sys.modules:  # cells must be followed before the first call, which may be a worker's
    import_module(".runtime.cell", __name__).current()


def __getattr__(name: str) -> object:
    if name == "cache":
        return import_module(".api.cache", __name__)
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'rig_nb' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULE_OF[name], __name__), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
