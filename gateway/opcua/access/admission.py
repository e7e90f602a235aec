"""Whether a client's certificate is trusted now: for itself, or through an authority."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from asyncua import ua
from cryptography import x509
from cryptography.x509 import verification
from cryptography.x509.oid import ExtendedKeyUsageOID

from gateway.opcua.access.authorities import Authorities, has_issued, is_authority
from gateway.opcua.access.certificates import application_uris, extension
from gateway.opcua.access.files import Folders
from gateway.opcua.access.naming import printable, subject
from gateway.opcua.access.refusal import RefusalError
from gateway.opcua.access.trust import TrustList

Chain = tuple[x509.Certificate, ...]
"""A client's certificate, and the issuers' certificates that it sent along."""

_Codes = ua.StatusCodes
_NOTICE_OF_EXPIRY = timedelta(days=30)
_ANOTHER = "Have the authority issue it a new one."
# The library puts a preface before its reason, and its own data structures after it.
_REASON_IN_ERROR = re.compile(r"(?s)^(?:[\w ]*(?:failed|exhausted|Error): )*([^:({]*\w).*")
_CLIENT_ROLES = {ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}


class Admission:
    """What the state folder says at one moment. It reads files, so use it off the event loop."""

    def __init__(self, folders: Folders) -> None:
        self._trust, self._store = TrustList(folders), Authorities(folders)
        self.pinned = {entry.certificate for entry in self._trust.trusted()}
        trusted = (entry.certificate for entry in self._store.all())
        # So that a chain leads to an authority's renewed certificate, and not to its old one.
        self._authorities = sorted(trusted, key=lambda each: each.not_valid_after_utc, reverse=True)
        self._revokers = {*self._authorities, *(each.certificate for each in self._store.former())}
        self._now = datetime.now(UTC)
        self.with_overdue_lists: set[str] = set()
        """The names of those authorities that it has met."""
        self.expiring: set[x509.Certificate] = set()
        """Those that end soon, in the chains that it has admitted."""

    def refusal(self, chain: Chain) -> RefusalError | None:
        if chain[0] in self.pinned:
            return self.revocation(chain[0])
        try:
            self._check_issued(chain)
        except RefusalError as error:
            return error
        except ValueError as error:
            cause = f"Its certificate is malformed: {printable(str(error))}."
            return RefusalError(_Codes.BadCertificateInvalid, cause, _ANOTHER)
        return None

    def revocation(self, certificate: x509.Certificate) -> RefusalError | None:
        """By the authority that has issued it. This counts for a pinned certificate too."""
        for authority in (each for each in self._revokers if has_issued(each, certificate)):
            try:
                lists = self._store.lists_of(authority)
            except (OSError, ValueError):
                return RefusalError(
                    _Codes.BadCertificateRevocationUnknown,
                    f'The gateway cannot read its revocation list of "{subject(authority)}".',
                    "Add the list again with `rhogate trust crl`.",
                )
            if any(certificate.serial_number in each.serial_numbers for each in lists):
                return _revoked(certificate, f'by "{subject(authority)}"')
            if authority in self._authorities and any(each.is_overdue for each in lists):
                self.with_overdue_lists.add(subject(authority))
        return None

    def _check_issued(self, chain: Chain) -> None:
        client, issuers = chain[0], {certificate.issuer for certificate in chain}
        if not any(authority.subject in issuers for authority in self._authorities):
            raise RefusalError(
                _Codes.BadCertificateUntrusted,
                "The gateway does not trust this client.",
                "See `rhogate trust list` on the gateway.",
            )
        self._check_client(client)
        path = self._verified(chain)
        if blocked := next(filter(self._trust.is_blocked, path), None):
            raise _revoked(blocked, "with `rhogate trust revoke`")
        for certificate in (*path, *self._authorities_above(path[-1])):
            if why := self.revocation(certificate):
                raise why
        soon = self._now + _NOTICE_OF_EXPIRY
        self.expiring.update(each for each in path if each.not_valid_after_utc < soon)

    def _check_client(self, client: x509.Certificate) -> None:
        """Part 6, 6.2.2. An authority may issue for people and web servers too."""
        name, start, end = subject(client), client.not_valid_before_utc, client.not_valid_after_utc
        if not start <= self._now <= end:
            raise RefusalError(
                _Codes.BadCertificateTimeInvalid,
                f'Its certificate "{name}" is valid from {start:%Y-%m-%d} to {end:%Y-%m-%d}.',
                f"Check the gateway's clock. If that is right: {_ANOTHER}",
            )
        usage, roles = extension(client, x509.KeyUsage), extension(client, x509.ExtendedKeyUsage)
        encrypts = not usage or usage.key_encipherment or usage.data_encipherment
        needs = {
            "an application URI among its alternative names": application_uris(client),
            "the key usage digitalSignature": not usage or usage.digital_signature,
            "the key usage keyEncipherment": encrypts,
            "the extended key usage clientAuth": not roles or _CLIENT_ROLES.intersection(roles),
            "CA:FALSE as its basic constraint": not is_authority(client),
        }
        if lacks := [what for what, present in needs.items() if not present]:
            cause = f'Its certificate "{name}" lacks {" and ".join(lacks)}.'
            raise RefusalError(_Codes.BadCertificateUseNotAllowed, cause, _ANOTHER)

    def _verified(self, chain: Chain) -> Sequence[x509.Certificate]:
        """From the client to a trusted authority. The web's own rules do not apply to a plant."""
        anything = verification.ExtensionPolicy.permit_all()
        issuing = anything.require_present(
            x509.BasicConstraints, verification.Criticality.AGNOSTIC, _must_be_authority
        )
        verifier = (
            verification.PolicyBuilder()
            .store(verification.Store(self._authorities))
            .time(self._now)
            .extension_policies(ca_policy=issuing, ee_policy=anything)
            .build_client_verifier()
        )
        try:
            return verifier.verify(chain[0], list(chain[1:])).chain
        except (verification.VerificationError, x509.UnsupportedGeneralNameType) as error:
            why = _REASON_IN_ERROR.sub(r"\1", str(error))
            raise RefusalError(
                _Codes.BadCertificateChainIncomplete,
                f'Its certificate "{subject(chain[0])}" has no valid chain to a trusted '
                f"authority ({printable(why)}).",
                "Check that each authority in the chain is valid today and signs with SHA-256 or "
                "better, and compare it with `rhogate trust list`.",
            ) from None

    def _authorities_above(self, last: x509.Certificate) -> Iterator[x509.Certificate]:
        """A trusted authority may itself have been revoked by a higher one."""
        others, reached = self._revokers - {last}, [last]
        while reached:
            below = reached.pop()
            for authority in [each for each in others if has_issued(each, below)]:
                others.remove(authority)
                reached.append(authority)
                yield authority


def _must_be_authority(_: Any, certificate: x509.Certificate, __: Any) -> None:
    if not is_authority(certificate):
        raise ValueError("an issuer may not sign certificates")


def _revoked(certificate: x509.Certificate, how: str) -> RefusalError:
    cause = f'The certificate "{subject(certificate)}" was revoked {how}.'
    return RefusalError(_Codes.BadCertificateRevoked, cause, f"If the client is yours: {_ANOTHER}")
