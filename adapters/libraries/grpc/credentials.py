"""Hides call credentials. No call shows them, but the agent has read them, and a server may quote them."""

import weakref
from collections.abc import Callable
from typing import Any

from redrive.adapters import seams
from redrive.adapters.http import headers
from redrive.scheduler.patching.patch import Patch


def _hiding_token(original: Any) -> Any:
    def access_token_call_credentials(access_token: Any) -> Any:
        seams.hide_login(access_token, "access_token")
        return original(access_token)

    return access_token_call_credentials


def _hiding_metadata(original: Any) -> Any:
    def metadata_call_credentials(metadata_plugin: Any, name: str | None = None) -> Any:
        if not (run := seams.agents_run()):
            return original(metadata_plugin, name)
        # The channel may outlive the run.
        find_secrets = weakref.ref(run.secrets)

        def plugin(context: Any, callback: Callable[[Any, Any], None]) -> None:
            """gRPC's core calls this on a thread of its own."""

            def hiding(metadata: Any, error: Any) -> None:
                if isinstance(metadata, list | tuple) and (secrets := find_secrets()):
                    headers.hide_in_request(secrets, headers.as_text(metadata))
                callback(metadata, error)

            metadata_plugin(context, hiding)

        return original(plugin, name or getattr(metadata_plugin, "__name__", type(metadata_plugin).__name__))

    return metadata_call_credentials


def adapt(module: Any, patch: Patch) -> None:
    patch.wrap(module, "access_token_call_credentials", _hiding_token)
    patch.wrap(module, "metadata_call_credentials", _hiding_metadata)
