"""The data of the view Money."""

from fastapi import APIRouter

router = APIRouter(prefix="/page")
