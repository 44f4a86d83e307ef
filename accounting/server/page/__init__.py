"""The live page: its files, and the routes that give each view its data."""

from fastapi import APIRouter

from accounting.server.page import charts, efficiency, money, now, shell, tasks, usage

router = APIRouter()
for _part in (shell, now, usage, charts, efficiency, tasks, money):
    router.include_router(_part.router)
