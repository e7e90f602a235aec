"""What a client may ask before it is trusted (Part 4, Discovery Service Set)."""

import socket
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from urllib.parse import urlsplit

from asyncua import ua
from asyncua.ua.ua_binary import struct_to_binary

from gateway.common.endpoint import Endpoint
from gateway.core.pair import Partner
from gateway.opcua.access.certificates import der_parts
from gateway.opcua.access.guard import Guard
from gateway.opcua.access.identity import Identity, default_uri
from gateway.opcua.nodes.node import localized
from gateway.opcua.nodes.server_object import PRODUCT, PRODUCT_URI, TRANSPORT
from gateway.opcua.services.request import Request, array
from gateway.opcua.stack.channel import PLAIN, SECURE_POLICIES

_DEFAULT_PORT = 4840


class Discovery:
    def __init__(
        self,
        identity: Identity | None,
        advertise: Endpoint | None,
        guard: Guard,
        partner: Callable[[], Partner | None],
    ) -> None:
        self._partner = partner
        self.application_uri = identity.uri if identity else default_uri()
        self.certificate = identity.chain if identity else None
        """With its issuers' certificates after it."""
        self._advertise = advertise
        self._guard = guard

    def certificate_for(self, client: ua.ApplicationDescription) -> bytes | None:
        """For a new session. Milo needs the chain here too, and open62541 refuses one.

        open62541 names no product, unless the program that uses it does.
        """
        its_product = (client.ProductUri or "open62541").lower()
        if self.certificate and "open62541" in its_product:
            return next(der_parts(self.certificate))
        return self.certificate

    def get_endpoints(self, request: Request, asked: ua.GetEndpointsParameters) -> bytes:
        wanted = not asked.ProfileUris or TRANSPORT in asked.ProfileUris
        endpoints = self.endpoints(request, asked.EndpointUrl) if wanted else []
        return array([struct_to_binary(endpoint) for endpoint in endpoints])

    def find_servers(self, request: Request, asked: ua.FindServersParameters) -> bytes:
        """A client finds the other member of a pair here (Part 4, 6.6.2.4.5)."""
        servers = [self._application(self._url(request, asked.EndpointUrl))]
        if (partner := self._partner()) and partner.application_uri:
            servers.append(_description(partner.application_uri, partner.name, partner.url))
        uris = asked.ServerUris
        return array([struct_to_binary(s) for s in servers if not uris or s.ApplicationUri in uris])

    def endpoints(self, request: Request, used_url: str | None) -> list[ua.EndpointDescription]:
        """The best is last. One without security is shown only to those who may use it."""
        url, kinds = self._url(request, used_url), ua.UserTokenType
        offers = [(ua.MessageSecurityMode.None_, PLAIN.URI)]
        offers += product(self._guard.modes, SECURE_POLICIES) if self.certificate else ()
        endpoints = []
        for level, (mode, policy) in enumerate(offers):
            tokens = [ua.UserTokenPolicy("anonymous", kinds.Anonymous)]
            if policy != PLAIN.URI:
                # Naming the policy makes a client encrypt the password, even under Sign.
                tokens.append(ua.UserTokenPolicy("username", kinds.UserName, None, None, policy))
            elif not self._guard.is_open_to(request.connection.peer.host):
                continue
            endpoint = ua.EndpointDescription(
                EndpointUrl=url,
                Server=self._application(url),
                ServerCertificate=self.certificate,
                SecurityMode=mode,
                SecurityPolicyUri=policy,
                UserIdentityTokens=tokens,
                TransportProfileUri=TRANSPORT,
                SecurityLevel=level or int(not self.certificate),
            )
            endpoints.append(endpoint)
        return endpoints

    def _application(self, url: str) -> ua.ApplicationDescription:
        return _description(self.application_uri, socket.gethostname(), url)

    def _url(self, request: Request, used_url: str | None) -> str:
        """Unless the site names an address, the one that the client used is known to work."""
        address = request.connection.local
        with suppress(ValueError):
            address = Endpoint.parse(urlsplit(used_url or "").netloc, _DEFAULT_PORT)
        return f"opc.tcp://{self._advertise or address}"


def _description(uri: str, host: str, url: str) -> ua.ApplicationDescription:
    return ua.ApplicationDescription(
        ApplicationUri=uri,
        ProductUri=PRODUCT_URI,
        ApplicationName=localized(f"{PRODUCT}@{host}"),
        ApplicationType=ua.ApplicationType.Server,
        DiscoveryUrls=[url],
    )
