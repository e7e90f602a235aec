"""Makes the parts of a pair's member. Only a site with a pair imports this."""

from collections.abc import Callable
from functools import partial

from gateway.config.meaning import meaning, shared_settings
from gateway.config.site import Site
from gateway.core.plant import Plant
from gateway.opcua.access.files import Folders
from gateway.pair.books import PairBooks
from gateway.pair.etcd import Etcd
from gateway.pair.member import Member
from gateway.pair.settings import PairSettings
from gateway.store.ledgers import Settings


class Pairing:
    def __init__(
        self, settings: PairSettings, name: str, site: Callable[[], Site], plant: Plant
    ) -> None:
        state_dir = site().state_dir
        self.etcd = Etcd(settings)
        self.books = PairBooks(state_dir, plant, lambda: _shared_settings(site()), name)
        self.member = partial(
            Member,
            settings,
            name,
            plant,
            self.books,
            self.etcd,
            state_dir,
            Folders.within(state_dir).shared,
            lambda: meaning(site()),
        )


def _shared_settings(site: Site) -> Settings:
    return Settings(shared_settings(site), site.changed_settings)
