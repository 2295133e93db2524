apiVersion: v2
name: towline-agent
description: Connects a member cluster to a Towline hub, over one outbound connection
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
