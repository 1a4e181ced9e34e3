//go:build flaky

package flaky

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
	"github.com/flakekit/flakekit/examples/kuberay-like/internal/fixture"
)

var _ = Describe("a service", func() {
	var service *v1alpha1.ComputeService
	var first string
	pending := func() (string, error) {
		err := getResourceFunc(service)()
		return service.Status.PendingCluster, err
	}
	served := func() (string, error) {
		var front corev1.Service
		err := k8sClient.Get(ctx, client.ObjectKeyFromObject(service), &front)
		return front.Spec.Selector[v1alpha1.ClusterLabel], err
	}

	BeforeEach(func() {
		service = fixture.Service(namespace)
		Expect(k8sClient.Create(ctx, service)).To(Succeed())
		Eventually(pending).ShouldNot(BeEmpty())
		first = service.Status.PendingCluster
		startPods(first)
		// Traffic moves a moment before the status says so.
		Eventually(served).Should(Equal(first))
	})

	It("scales its cluster in place", func() {
		Eventually(getResourceFunc(service)).Should(Succeed())
		service.Spec.Cluster.WorkerGroups[0].Replicas = ptr.To[int32](4)
		Expect(k8sClient.Update(ctx, service)).To(Succeed())
		Eventually(pods(first, fixture.Group)).Should(HaveLen(4))
		Expect(served()).To(Equal(first))
	})

	It("switches to a new image with no downtime", func() {
		Eventually(pending).Should(BeEmpty())
		service.Spec.Cluster.Image = "compute:2"
		Expect(k8sClient.Update(ctx, service)).To(Succeed())
		Eventually(pending).ShouldNot(BeEmpty())
		second := service.Status.PendingCluster
		Expect(served()).To(Equal(first), "the new cluster isn't ready yet")

		startPods(second)
		Eventually(served).Should(Equal(second))
		Eventually(func() error {
			return k8sClient.Get(ctx, client.ObjectKey{Namespace: namespace, Name: first}, &v1alpha1.ComputeCluster{})
		}).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
	})
})
