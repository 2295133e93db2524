apiVersion: v2
name: lantern
description: An add-on for Towline's tests, with each part that real ones have
version: 1.0.0
