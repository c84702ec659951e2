"""A Flask service: a factory, a signed session, a password, SQLAlchemy, a cache, a stream and a thread."""

import functools
import os
import secrets
import threading
import time

import openai
from flask import Flask, abort, render_template_string, request, session, stream_with_context
from sqlalchemy import create_engine, text
from werkzeug.security import check_password_hash, generate_password_hash


def create_app(title="Shop"):
    app = Flask(__name__)
    app.secret_key = os.environ["SECRET_KEY"]
    engine, client, boot = create_engine(os.environ["DATABASE_URL"]), openai.OpenAI(), secrets.token_hex(2)

    @functools.lru_cache(64)
    def plan_of(customer):
        with engine.connect() as connection:
            return connection.scalar(text("select 'plan of ' || :name"), {"name": customer})

    def note(customer):
        time.sleep(0.02)
        with engine.begin() as connection:
            connection.execute(text("insert into notes values (:name)"), {"name": customer})

    @app.post("/login")
    def login():
        stored = generate_password_hash(os.environ["SHOP_PASSWORD"], "pbkdf2:sha256:10")
        if not check_password_hash(stored, request.form["password"]):
            abort(401)
        session["customer"] = request.form["customer"]
        return {"boot": boot}

    @app.get("/orders")
    def orders():
        customer = session.get("customer") or abort(401)
        threading.Thread(target=note, args=(customer,)).start()
        return render_template_string("{{ title }}: {{ plan }}", title=title, plan=plan_of(customer))

    @app.post("/chat")
    def chat():
        messages = [{"role": "user", "content": f"{session['customer']}: {request.json['text']}"}]

        def tokens():
            for chunk in client.chat.completions.create(model="gpt-4o-mini", messages=messages, stream=True):
                yield "".join(choice.delta.content or "" for choice in chunk.choices)

        return stream_with_context(tokens())

    return app
