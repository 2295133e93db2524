apiVersion: v2
name: towline-hub
description: The Towline hub, with an API server of its own or on one that you have
type: application
version: 0.1.0
appVersion: 0.1.0
# For a disruption budget's unhealthyPodEvictionPolicy. The mode inCluster asks for more.
kubeVersion: ">=1.27.0-0"
