notice: Nothing is planned for today.
replicas: 1
image: nginx:1.27
# The hooks run in this image, which needs a shell.
toolsImage: busybox:1.37
migration:
  command: echo "the schema is up to date"
