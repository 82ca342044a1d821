parameters: [{name: image}]
