"""How a page gets its caller, who must have a name."""

from typing import Annotated

from fastapi import Depends

from gatepost.server.access import Access
from gatepost.server.dependencies import Granted
from gatepost.server.pages.links import link
from gatepost.server.problems import Denied


def named_caller(access: Granted) -> Access:
    if access.caller.name is None:
        raise Denied("unauthenticated", f"Choose a name at {link('/sign-in')} first.")
    return access


Person = Annotated[Access, Depends(named_caller)]
