# yaml-language-server: $schema=../../docs/schemas/fleet.json
apiVersion: phaseline.dev/v1
kind: Fleet
name: shop
instances:
  - name: books
    namespace: accounts
    package: ../ledger
    values: {API_REPLICAS: 1}
  - name: board
    namespace: web
    package: ../noticeboard
    needs: [accounts/books]
    valueFiles: [board.yaml]
    onFailure: rollback
environments:
  prod:
    instances:
      accounts/books: {values: {API_REPLICAS: 3}}
