from functools import lru_cache

from pydantic_settings import BaseSettings


class Settings(BaseSettings):
    database_url: str
    checkpoint_url: str
    redis_url: str
    jwt_secret: str
    greeting: str = "Hello"


@lru_cache
def get_settings():
    return Settings()


class Limits(BaseSettings):
    most_turns: int = 100


@lru_cache
def get_limits():
    return Limits()
