package csr

import (
	"context"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// instanceStopped is a condition on a request whose instance was seen stopped.
// Its kubelet will come back with a new key, so approving it at the next start
// would use up the instance's one admission. Only AWS reports when that start was.
const instanceStopped certificatesv1.RequestConditionType = "CloudhookInstanceStopped"

func isAbandoned(request *certificatesv1.CertificateSigningRequest) bool {
	return slices.ContainsFunc(request.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) bool { return c.Type == instanceStopped })
}

// markAbandoned leaves the request pending.
func (c *Controller) markAbandoned(ctx context.Context, request *pendingRequest, review Review) error {
	object := request.object.DeepCopy()
	object.Status.Conditions = append(object.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: instanceStopped, Status: v1.ConditionTrue, Reason: string(review.Reason), Message: review.Message,
	})
	_, err := c.env.Client.CertificatesV1().CertificateSigningRequests().UpdateApproval(ctx, object.Name, object, metav1.UpdateOptions{})
	return err
}
