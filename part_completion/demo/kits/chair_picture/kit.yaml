units: m
parts:
  leg: {count: 4}
  post: {count: 2}
