"""The pages that make, list and revoke standing approvals."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)
