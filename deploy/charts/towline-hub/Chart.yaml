apiVersion: v2
name: towline-hub
description: The Towline hub, with an API server of its own or on one that you have
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
