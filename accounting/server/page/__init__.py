"""The live page: its files, and the routes that give each view its data."""

from fastapi import APIRouter

from accounting.server.page import charts, money, now, shell, tasks, usage

router = APIRouter()
for _part in (shell, now, usage, charts, tasks, money):
    router.include_router(_part.router)
