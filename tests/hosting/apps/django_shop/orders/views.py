import openai
from asgiref.sync import sync_to_async
from django.contrib.auth import authenticate, login
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.csrf import csrf_exempt

from orders.models import Order

client = openai.OpenAI()


@csrf_exempt
def sign_in(request):
    name, password = request.POST["customer"], request.POST["password"]
    if not User.objects.filter(username=name).exists():
        User.objects.create_user(name, password=password)
    if (user := authenticate(request, username=name, password=password)) is None:
        return HttpResponse(status=401)
    login(request, user)
    return JsonResponse({"customer": name})


@login_required
def orders(request):
    return render(request, "orders.html", {"orders": Order.objects.filter(customer=request.user)})


@login_required
async def chat(request):
    messages = [{"role": "user", "content": request.POST["text"]}]
    reply = await sync_to_async(client.chat.completions.create)(model="gpt-4o-mini", messages=messages)
    order = await sync_to_async(place)(await request.auser(), reply.choices[0].message.content)
    return JsonResponse({"order": order.pk, "made": order.made})


@transaction.atomic
def place(customer, text):
    return Order.objects.create(customer=customer, text=text)
