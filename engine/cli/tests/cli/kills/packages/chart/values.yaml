image: busybox
value: none
# Each hook is a Job that writes a line into the journal. Neither their names nor this list give their order.
hooks:
  - {name: after, events: "post-install,post-upgrade,post-delete", weight: -9}
  - {name: also, events: "pre-install,pre-upgrade", weight: 10}
  - {name: before, events: "pre-install,pre-upgrade,pre-delete", weight: 2}
