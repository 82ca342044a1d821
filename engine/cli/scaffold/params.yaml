# yaml-language-server: $schema=schemas/params.json
apiVersion: kudo.dev/v1beta1
parameters:
  - name: REPLICAS
    description: How many pods to run
    type: integer
    default: 1
  - name: GREETING
    description: The text of the front page. A change restarts the pods.
    default: Hello
  - name: IMAGE
    description: The image of the web server. If it is empty, that is nginx at the package's appVersion.
    default: ""
