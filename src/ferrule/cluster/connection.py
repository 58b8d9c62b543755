"""A client of Temporal that is known to work, or the reason that there is none."""

from __future__ import annotations

import asyncio
import re
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from ferrule.cluster.settings import PREFIX, TemporalSettings
from ferrule.core.errors import ConfigError, FerruleError, Unavailable
from ferrule.core.plain import digest
from ferrule.core.secrets import scrub

TIMEOUT = timedelta(seconds=5)
_REFUSALS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)
_REFUSED = re.compile(r"Unauthenticated|PermissionDenied|valid authentication|not have permission")

# By default the SDK's core logs to stdout, where `--json` and `--stdio` allow nothing else.
# It would also report each worker's machine, platform and load to Temporal every minute.
_quiet = Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=None)


def queue_of(project: str) -> str:
    """Each project has its own workers. A name that is a path stays out of Temporal."""
    plain = re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", project)
    return f"ferrule-{project if plain else digest(project)[:16]}"


async def connect(settings: TemporalSettings) -> Client:
    """Raises `ConfigError` if Temporal refuses the settings, and `Unavailable` if it does not answer."""
    tls = TLSConfig(
        server_root_ca_cert=settings.ca,
        domain=settings.server_name,
        client_cert=settings.certificate,
        client_private_key=settings.key,
    )
    try:
        async with asyncio.timeout(2 * TIMEOUT.total_seconds()):
            client = await Client.connect(
                settings.address,
                namespace=settings.namespace,
                api_key=settings.api_key,
                tls=settings.tls and tls,
                runtime=_quiet,
            )
            asked = DescribeNamespaceRequest(namespace=settings.namespace)
            await client.workflow_service.describe_namespace(asked, timeout=TIMEOUT)
    except (RPCError, RuntimeError, ValueError, TimeoutError) as error:
        raise _explained(settings, error) from None
    return client


def _explained(settings: TemporalSettings, error: Exception) -> FerruleError:
    where, text = f"Temporal at {settings.address}", scrub(str(error))
    status = error.status if isinstance(error, RPCError) else None
    if status == RPCStatusCode.NOT_FOUND:
        return ConfigError(
            f"{where} has no namespace {settings.namespace}; create it, or set {PREFIX}NAMESPACE"
        )
    if status in _REFUSALS or _REFUSED.search(text):
        what = (
            f"refused the key in {PREFIX}API_KEY" if settings.api_key else f"needs a key in {PREFIX}API_KEY"
        )
        return ConfigError(f"{where} {what}, for the namespace {settings.namespace}")
    if "InvalidCertificate" in text:
        advice = f"check {PREFIX}TLS_CA and {PREFIX}TLS_SERVER_NAME"
        return ConfigError(f"the certificate of {where} is not trusted; {advice}")
    if "ConnectionRefused" in text or isinstance(error, TimeoutError):
        return Unavailable(f"{where} does not answer")
    return Unavailable(f"cannot connect to {where} {'with' if settings.tls else 'without'} TLS: {text[:300]}")
