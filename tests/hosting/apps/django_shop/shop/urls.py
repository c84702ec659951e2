from django.urls import path
from orders import views

urlpatterns = [path("login", views.sign_in), path("orders", views.orders), path("chat", views.chat)]
