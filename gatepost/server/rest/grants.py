"""The routes for standing approvals."""

from fastapi import APIRouter

router = APIRouter()
