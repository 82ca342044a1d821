parameters: [{name: image}, {name: value, default: first}]
