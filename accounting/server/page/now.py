"""The data of the view Now."""

from fastapi import APIRouter

router = APIRouter(prefix="/page")
