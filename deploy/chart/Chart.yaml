apiVersion: v2
name: cloudhook
description: A cloud controller manager for AWS, Azure, OpenStack and Nutanix that removes a Node only when its instance is confirmed gone
# `make dist` fills in these two.
version: 0.0.0
appVersion: dev
