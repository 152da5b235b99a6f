package doctor

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/cloudhook-dev/cloudhook/ccm/controller"
	"github.com/cloudhook-dev/cloudhook/ccm/verdict"
)

const nodeUserPrefix = "system:node:"

// checkRequests reports the newest of each requester's like requests, since a
// kubelet that is kept waiting asks again and again.
func (e *examination) checkRequests(ctx context.Context) {
	type asker struct{ signer, user, node string }
	slices.SortStableFunc(e.requests, func(a, b *certificatesv1.CertificateSigningRequest) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	groups := map[asker][]*certificatesv1.CertificateSigningRequest{}
	for _, request := range e.requests {
		key := asker{request.Spec.SignerName, request.Spec.Username, requestedNode(request)}
		groups[key] = append(groups[key], request)
	}
	for key, requests := range groups {
		oldest, newest := requests[0], requests[len(requests)-1]
		object := "CertificateSigningRequest/" + newest.Name
		if own, byNode := strings.CutPrefix(key.user, nodeUserPrefix); byNode && key.node != "" && key.node != own {
			e.add(requestForOtherNode, Error, object, "",
				fmt.Sprintf("The kubelet with the certificate of node %s asks for one as %s. Its name has changed, or its credentials were copied to another machine.", own, key.node),
				"Do not approve it. Give the kubelet its name back: install cloudhook on the node, or start it with "+shellWord("--hostname-override="+own))
		} else if e.overdue(oldest.CreationTimestamp.Time) {
			kind, severity := "serving", Warning
			if key.signer == certificatesv1.KubeAPIServerClientKubeletSignerName {
				kind, severity = "client", Error
			}
			cause, why, fix := e.whyPending(ctx, newest, key.node, kind)
			e.add(requestPending, severity, object, kind+cause,
				fmt.Sprintf("A %s certificate for node %q has been pending for %s: %s.", kind, key.node, e.since(oldest.CreationTimestamp.Time), why), fix)
		}
	}
}

func requestedNode(request *certificatesv1.CertificateSigningRequest) string {
	block, _ := pem.Decode(request.Spec.Request)
	if block == nil {
		return ""
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return ""
	}
	if name, forNode := strings.CutPrefix(parsed.Subject.CommonName, nodeUserPrefix); forNode {
		return name
	}
	return ""
}

func (e *examination) whyPending(_ context.Context, request *certificatesv1.CertificateSigningRequest, name, kind string) (cause, why, fix string) {
	reference := shellWord("csr/" + request.Name)
	holder, joining := e.nodeByName[name], !strings.HasPrefix(request.Spec.Username, nodeUserPrefix)
	switch {
	case name == "":
		return "shape", "it is not a kubelet's request", "Deny it: kubectl certificate deny " + reference
	case joining && holder != nil && e.verdicts[name].Answer != verdict.Exists && !controller.IsReady(holder):
		return "stale", "an earlier machine's Node still holds the name", "If that machine is gone, delete its Node: " + deleteNode(holder)
	case joining && holder != nil:
		return "held", "a live machine's Node holds the name", "Unless that very machine is asking, deny it: kubectl certificate deny " + reference
	}
	return "approver", "nothing has approved it",
		fmt.Sprintf("Set modes.%sCertificates to on in the cloudhook config, or check and approve it yourself: kubectl certificate approve %s", kind, reference)
}
