"""Reads and makes certificates."""

import ipaddress
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

LIFE = timedelta(days=30 * 365)
_DER_START = b"\x30\x82"

Extension = TypeVar("Extension", bound=x509.ExtensionType)


def der(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.DER)


def parse_certificate(content: bytes) -> x509.Certificate:
    """The first in DER or PEM. Raise ValueError unless the security policies can use it."""
    return usable(parse_chain(next(der_parts(content)))[0])


def usable(certificate: x509.Certificate) -> x509.Certificate:
    key = certificate.public_key()
    if not (isinstance(key, rsa.RSAPublicKey) and 2048 <= key.key_size <= 4096):
        raise ValueError("its key is not RSA of 2048 to 4096 bits")
    return certificate


def parse_chain(content: bytes) -> list[x509.Certificate]:
    """One or more certificates: in PEM, or in DER one after another. Raise ValueError if not."""
    try:
        if text := as_text_file(content):
            chain = x509.load_pem_x509_certificates(text)
        else:
            chain = [x509.load_der_x509_certificate(part) for part in der_parts(content)]
        for certificate in chain:
            # These are decoded on their first use.
            certificate.public_key()
            certificate.subject.rfc4514_string()
            certificate.issuer.rfc4514_string()
    except (ValueError, TypeError, x509.InvalidVersion, UnsupportedAlgorithm):
        raise ValueError("it is not a certificate in DER or PEM form") from None
    return chain


def as_text_file(content: bytes) -> bytes | None:
    """PEM in ASCII, also where Windows has saved it as UTF-16. None for anything else."""
    if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        content = content.decode("utf-16", errors="replace").encode()
    return content if b"-----BEGIN " in content and not content.startswith(_DER_START) else None


def der_parts(content: bytes) -> Iterator[bytes]:
    """Split certificates that follow one another. Each starts with its own length."""
    while True:
        long = content.startswith(_DER_START)
        size = 4 + int.from_bytes(content[2:4]) if long else len(content)
        yield content[:size]
        if not (content := content[size:]):
            return


def extension(
    holder: x509.Certificate | x509.CertificateRevocationList, kind: type[Extension]
) -> Extension | None:
    """Raise ValueError if the holder's extensions are malformed."""
    try:
        return holder.extensions.get_extension_for_class(kind).value
    except x509.ExtensionNotFound:
        return None
    except (x509.DuplicateExtension, x509.UnsupportedGeneralNameType, TypeError) as error:
        raise ValueError(f"its extensions cannot be read ({error})") from None


def application_uris(certificate: x509.Certificate) -> list[str]:
    names = alternative_names(certificate)
    return [name.value for name in names if isinstance(name, x509.UniformResourceIdentifier)]


def alternative_names(certificate: x509.Certificate) -> list[x509.GeneralName]:
    return list(extension(certificate, x509.SubjectAlternativeName) or ())


def as_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def self_signed(key: rsa.RSAPrivateKey, name: str, uri: str, hosts: list[str]) -> x509.Certificate:
    """An application instance certificate (Part 6, 6.2.2)."""
    oids = x509.NameOID.COMMON_NAME, x509.NameOID.ORGANIZATION_NAME
    subject = x509.Name(map(x509.NameAttribute, oids, (name, "rhogate")))
    # A day early, for a client whose clock is behind.
    start = datetime.now(UTC) - timedelta(days=1)
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=True,
        key_encipherment=True,
        data_encipherment=True,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    roles = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    names = [x509.UniformResourceIdentifier(uri), *map(as_name, dict.fromkeys(hosts))]
    public = key.public_key()
    return (
        x509.CertificateBuilder(subject, subject, public, x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + LIFE)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.ExtendedKeyUsage(roles), critical=False)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(public), critical=False)
        .sign(key, hashes.SHA256())
    )
