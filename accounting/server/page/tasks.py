"""The data of the view Tasks."""

from fastapi import APIRouter

router = APIRouter(prefix="/page")
