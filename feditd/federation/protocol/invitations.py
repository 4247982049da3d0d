"""An invitation tells a site or a relay where to connect, and on what terms. It holds no secret."""

from pathlib import Path
from typing import Annotated, TypeVar

from cryptography import x509
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from feditd.errors import InputError
from feditd.federation.crypto.certificates import split_address
from feditd.federation.protocol.terms import Charter, Name, first_fault

Document = TypeVar("Document", bound=BaseModel)

_MOST_BYTES = 2**20


def _address(text: str) -> str:
    split_address(text)
    return text


def _certificate(pem: str) -> str:
    try:
        x509.load_pem_x509_certificate(pem.encode("ascii"))
    except (ValueError, x509.InvalidVersion):
        raise ValueError("is not a certificate") from None
    return pem


Address = Annotated[str, AfterValidator(_address)]
Certificate = Annotated[str, AfterValidator(_certificate)]


class RelayEndpoint(BaseModel):
    """Where a relay's own sites reach it."""

    address: Address
    certificate: Certificate


class Invitation(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Name
    key: str
    address: Address  # of the coordinator, or of the site's relay
    authority: Certificate
    charter: Charter
    relay: RelayEndpoint | None = None


def read_document(kind: type[Document], path: Path) -> Document:
    with path.open("rb") as file:
        content = file.read(_MOST_BYTES)
    try:
        return kind.model_validate_json(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text", path) from None
    except ValidationError as error:
        raise InputError(f"is no {kind.__name__.lower()}: {first_fault(error)}", path) from None
    except InputError as error:
        raise InputError(error.cause, path) from None
