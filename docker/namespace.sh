# Gives $TEMPORAL_NAMESPACE the retention $RETENTION, creating it if need be. Runs at every `up`.
set -eu

namespace() {
  temporal operator namespace "$@" --address "$TEMPORAL_ADDRESS" --namespace "$TEMPORAL_NAMESPACE"
}

# The server's port opens before it can serve.
for _ in $(seq 30); do
  if namespace describe >/dev/null 2>&1; then verb=update; else verb=create; fi
  if namespace "$verb" --retention "$RETENTION"; then exit 0; fi
  sleep 2
done
echo "Could not set up the namespace $TEMPORAL_NAMESPACE at $TEMPORAL_ADDRESS" >&2
exit 1
