"""The `audit` contract: checks in a real run's log that no restart lost or repeated data."""

from feedcheck.core import Contract
from feedcheck.suites.audit import laws, record_laws
from feedcheck.suites.audit.options import Options
from feedcheck.suites.audit.subject import AuditSubject

__all__ = ["AuditSubject", "Options", "contract"]

contract = Contract(
    name="audit",
    summary="The log of a real run shows that no restart lost or repeated data.",
    laws=[laws.log, record_laws.once, record_laws.cover, laws.order, laws.restarts, laws.mix],
    subject=AuditSubject,
    options=Options,
)
