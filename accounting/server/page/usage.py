"""The data of the view Usage."""

from fastapi import APIRouter

router = APIRouter(prefix="/page")
