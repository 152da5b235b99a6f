# The program is too big for a MachineConfig, so it goes into the node's image.
# Build with the cluster's own as the base:
#   podman build --build-arg BASE="$(oc adm release info --image-for rhel-coreos)" -f openshift.Containerfile .
# Push it, and put its digest into a MachineConfig's spec.osImageURL.
ARG BASE
FROM ${BASE}
COPY cloudhook_amd64.rpm /tmp/cloudhook.rpm
RUN rpm --install /tmp/cloudhook.rpm && rm /tmp/cloudhook.rpm
RUN ostree container commit
