"""The page that approves many requests at once."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)
