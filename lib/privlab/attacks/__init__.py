"""Does a language model leak its training text? `audit` attacks it as it stands."""

from privlab.attacks.auditing import Audit, audit

__all__ = ["Audit", "audit"]
