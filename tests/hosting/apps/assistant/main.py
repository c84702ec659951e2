"""A service as FastAPI's, SQLAlchemy's and LangGraph's documentation would have it written."""

import datetime
import uuid
from contextlib import asynccontextmanager
from typing import Annotated

import jwt
import redis.asyncio as redis
from fastapi import BackgroundTasks, Depends, FastAPI, HTTPException, Request
from fastapi.responses import StreamingResponse
from fastapi.security import OAuth2PasswordBearer
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool
from pydantic import BaseModel
from settings import Limits, get_limits, get_settings
from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

engine = create_async_engine(get_settings().database_url)
Session = async_sessionmaker(engine, expire_on_commit=False)
model = ChatOpenAI(model="gpt-4o-mini")
bearer = OAuth2PasswordBearer(tokenUrl="token")


class Base(DeclarativeBase):
    pass


class Turn(Base):
    __tablename__ = "turns"
    id: Mapped[uuid.UUID] = mapped_column(primary_key=True, default=uuid.uuid4)
    customer: Mapped[str]
    text: Mapped[str]


class Question(BaseModel):
    text: str


async def answer(state: MessagesState):
    return {"messages": [await model.ainvoke(state["messages"][-3:])]}


@asynccontextmanager
async def lifespan(app: FastAPI):
    settings = get_settings()
    options = {"autocommit": True, "row_factory": dict_row}
    async with AsyncConnectionPool(settings.checkpoint_url, kwargs=options, open=False) as pool:
        saver = AsyncPostgresSaver(pool)
        async with engine.begin() as connection:
            # Both workers start at once.
            await connection.execute(select(func.pg_advisory_xact_lock(1)))
            await connection.run_sync(Base.metadata.create_all)
        builder = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
        app.state.graph = builder.compile(checkpointer=saver)
        cache = redis.from_url(settings.redis_url)
        await cache.ping()
        print("ready")
        yield {"cache": cache}
        await cache.aclose()
    await engine.dispose()


app = FastAPI(lifespan=lifespan)


async def get_session():
    async with Session() as session:
        yield session


def get_customer(token: Annotated[str, Depends(bearer)]):
    try:
        return jwt.decode(token, get_settings().jwt_secret, algorithms=["HS256"])["sub"]
    except jwt.InvalidTokenError:
        raise HTTPException(401) from None


Customer = Annotated[str, Depends(get_customer)]
Database = Annotated[AsyncSession, Depends(get_session)]


@app.get("/health")
def health():
    return {"ok": True}


@app.post("/token/{customer}")
def token(customer: str):
    expires = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=30)
    return {"access_token": jwt.encode({"sub": customer, "exp": expires}, get_settings().jwt_secret)}


@app.get("/turns")
async def turns(customer: Customer, session: Database):
    found = await session.scalars(select(Turn).where(Turn.customer == customer))
    return {"greeting": get_settings().greeting, "turns": [turn.text for turn in found]}


async def remember(cache, customer, text):
    await cache.set(f"last:{customer}", text)


@app.post("/chat")
async def chat(
    question: Question,
    request: Request,
    customer: Customer,
    session: Database,
    tasks: BackgroundTasks,
    limits: Annotated[Limits, Depends(get_limits)],
):
    cache = request.state.cache
    if await cache.incr(f"turns:{customer}") > limits.most_turns:
        raise HTTPException(429)
    session.add(Turn(customer=customer, text=question.text))
    await session.commit()
    tasks.add_task(remember, cache, customer, question.text)

    async def tokens():
        config = {"configurable": {"thread_id": customer}}
        graph, asked = request.app.state.graph, {"messages": [("user", question.text)]}
        async for chunk, _ in graph.astream(asked, config, stream_mode="messages"):
            yield f"data: {chunk.content}\n\n"

    return StreamingResponse(tokens(), media_type="text/event-stream")
