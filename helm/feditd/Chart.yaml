apiVersion: v2
name: feditd
description: One site of feditd, the real-time insider-threat detector, on existing Kafka, Redis and PostgreSQL
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
