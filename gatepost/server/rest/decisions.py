"""The routes for the report of decisions."""

from fastapi import APIRouter

router = APIRouter()
