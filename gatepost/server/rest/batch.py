"""The routes for approving many."""

from fastapi import APIRouter

router = APIRouter()
