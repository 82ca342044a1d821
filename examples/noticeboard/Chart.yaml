apiVersion: v2
name: noticeboard
description: A web page with a generated password, a migration hook and a test.
version: 1.0.0
appVersion: "1.27"
