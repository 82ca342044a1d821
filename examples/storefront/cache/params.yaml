apiVersion: kudo.dev/v1beta1
parameters:
  - name: IMAGE
    description: The image of the cache. If it is empty, that is memcached at the package's appVersion.
    default: ""
